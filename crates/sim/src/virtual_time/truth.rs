//! What really happened to each device, and how a judge's verdicts measure up to it.

use std::ops::Range;

use stillup_presence::{DEFAULT, Profile};
use stillup_protocol::{Moment, Span};

use crate::link::LinkModel;
use crate::report::{Score, Timeline};
use crate::scenario::{FaultKind, Scenario, sensor_name};

/// One spell of OFFLINE.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub during: Range<Moment>,
    pub last_sign: Moment,
    /// It says that the probe itself is dead, and not its gateway.
    pub blames_probe: bool,
}

pub struct Truth<'s> {
    scenario: &'s Scenario,
    devices: Vec<Device>,
    /// When the aggregator could not listen.
    deaf: Vec<Range<Moment>>,
}

struct Device {
    id: String,
    /// When it was dead, without power or cut off, and when it was the probe that was dead.
    down: Vec<Range<Moment>>,
    dead: Vec<Range<Moment>>,
    first_heard: Moment,
    /// The longest that the rules allow a verdict to take while the aggregator listens.
    allowed: Span,
    /// On a flawless link, a false OFFLINE can only be of our own making.
    flawless: bool,
}

pub fn merged(spans: impl IntoIterator<Item = Range<Moment>>) -> Vec<Range<Moment>> {
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    spans
}

fn overlaps(a: &Range<Moment>, b: &Range<Moment>) -> bool {
    a.start <= b.end && b.start <= a.end
}

impl<'s> Truth<'s> {
    pub fn new(scenario: &'s Scenario, first_heard: Vec<Moment>) -> Self {
        let (settings, mut devices) = (&scenario.settings, Vec::new());
        let longest =
            |period: Span, it: &Profile| period.scale(if it.adaptive { it.k_max } else { it.k });
        for site in scenario.gateways() {
            let (field, spans) = (site.field, |kind| scenario.spans(kind, site.index));
            let away = merged([spans(FaultKind::PowerCut), spans(FaultKind::TowerOutage)].concat());
            // One period is for what was on its way when the fault struck.
            let allowed = longest(field.period, &settings.profiles[&field.profile])
                + field.period
                + settings.scan_interval;
            let mut add = |id, dead: Vec<_>, allowed| {
                let (down, first_heard) =
                    (merged([&*away, &dead].concat()), first_heard[devices.len()]);
                devices.push(Device {
                    id,
                    down,
                    dead,
                    first_heard,
                    allowed,
                    flawless: field.link == LinkModel::WIRED,
                });
            };
            add(site.id.to_string(), Vec::new(), allowed);
            for sensor in 0..field.sensors {
                let strikes = scenario.faults.iter().filter(|it| {
                    it.kind == FaultKind::DeadProbe
                        && it.gateways.contains(&site.index)
                        && it.sensor.is_none_or(|n| n == sensor)
                });
                // A gateway that restarts gets a second timeout, and its report must then arrive.
                let timeout =
                    longest(field.period.max(field.sensor_period), &settings.profiles[DEFAULT]);
                let id = format!("{}.{}", site.id, sensor_name(sensor));
                add(id, merged(strikes.map(|it| it.during.clone())), timeout * 2 + allowed);
            }
        }
        let deaf = scenario
            .faults
            .iter()
            .filter(|it| it.is_in_cloud())
            .map(|it| it.during.clone())
            .collect();
        Self { scenario, devices, deaf }
    }

    /// Whether an outage lasted so long that a verdict is owed. Each spell of deafness may cost its
    /// length, a grace, and the silence that a crash forgets.
    fn is_owed(&self, device: &Device, outage: &Range<Moment>) -> bool {
        let grace = self.scenario.settings.resume_grace;
        let spells =
            self.deaf.iter().filter(|spell| overlaps(&(spell.start..spell.end + grace), outage));
        let excused =
            spells.map(|spell| (spell.end - spell.start + grace * 2 + device.allowed / 2).0).sum();
        device.first_heard < outage.start
            && outage.end - outage.start > device.allowed + Span(excused)
    }

    /// Also returns what would be a fault of ours.
    pub fn score(&self, verdicts: &[Vec<Verdict>]) -> (Score, Vec<String>) {
        let (mut score, mut faults) = (Score::default(), Vec::new());
        for (device, verdicts) in self.devices.iter().zip(verdicts) {
            for Verdict { during, last_sign, blames_probe } in verdicts {
                let causes = if *blames_probe { &device.dead } else { &device.down };
                let is_false =
                    !causes.iter().any(|cause| overlaps(cause, &(*last_sign..during.start)));
                score.offline_verdicts += 1;
                score.false_offline += u64::from(is_false);
                if is_false && (device.flawless || *blames_probe) {
                    faults.push(format!(
                        "{} at {}: a false OFFLINE of our own making",
                        device.id,
                        Span(during.start.0)
                    ));
                }
            }
            for outage in &device.down {
                let found = verdicts
                    .iter()
                    .find(|it| it.during.end > outage.start && it.during.start <= outage.end);
                score.outages += 1;
                match found.map(|verdict| verdict.during.start - outage.start) {
                    Some(took) if took >= Span::ZERO => score.detection_times.push(took),
                    None if self.is_owed(device, outage) => {
                        score.missed_outages += 1;
                        faults.push(format!(
                            "{} at {}: an outage was missed",
                            device.id,
                            Span(outage.start.0)
                        ));
                    }
                    None => score.brief_outages += 1,
                    Some(_) => {}
                }
            }
        }
        score.detection_times.sort_unstable();
        (score, faults)
    }

    pub fn timelines(self, ours: Vec<Vec<Verdict>>, plain: Vec<Vec<Verdict>>) -> Vec<Timeline> {
        let spans =
            |verdicts: Vec<Verdict>| merged(verdicts.into_iter().map(|verdict| verdict.during));
        let timeline = |(device, (ours, plain)): (Device, _)| Timeline {
            id: device.id,
            spans: [device.down, spans(ours), spans(plain)],
        };
        self.devices.into_iter().zip(ours.into_iter().zip(plain)).map(timeline).collect()
    }
}

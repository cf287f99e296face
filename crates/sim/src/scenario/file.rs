//! A scenario as it is typed, and its checks.

use std::collections::BTreeMap;

use serde::Deserialize;
use stillup_gateway::{DEFAULT_SPOOL_BYTES, MIN_SPOOL_BYTES};
use stillup_presence::{DEFAULT, Finding, PresenceSection, ProfileSection, Settings};
use stillup_protocol::{DeviceId, MAX_PERIOD, MIN_PERIOD, Moment, Span};
use stillup_shell::{ConfigError, Size, Source, suggest};

use super::{Fault, FaultKind, Field, Scenario, sensor_name};
use crate::link::LinkModel;

const MAX_DURATION: Span = Span::hours(24 * 366);
const MAX_GATEWAYS: usize = 100_000;
/// The unit addresses of one Modbus line.
const MAX_SENSORS: usize = 247;
const MAX_FAULTS: usize = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    description: String,
    duration: Span,
    #[serde(default)]
    presence: PresenceSection,
    #[serde(default)]
    profile: BTreeMap<String, ProfileSection>,
    #[serde(default)]
    link: BTreeMap<String, LinkSection>,
    field: Vec<FieldSection>,
    #[serde(default)]
    fault: Vec<FaultSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkSection {
    like: Option<String>,
    delay: Option<Span>,
    kbit_per_s: Option<u32>,
    loss: Option<f64>,
    burst_loss: Option<f64>,
    burst_every: Option<Span>,
    burst_length: Option<Span>,
    reset_every: Option<Span>,
    half_open_every: Option<Span>,
    nat_timeout: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FieldSection {
    name: DeviceId,
    gateways: Option<usize>,
    #[serde(default)]
    sensors: usize,
    profile: Option<String>,
    period: Option<Span>,
    sensor_period: Option<Span>,
    link: Option<String>,
    spool_size: Option<Size>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FaultSection {
    kind: FaultKind,
    at: Span,
    #[serde(rename = "for")]
    length: Option<Span>,
    every: Option<Span>,
    field: Option<String>,
    gateway: Option<usize>,
    sensor: Option<usize>,
    by: Option<String>,
}

/// The key at fault, and why.
type Checked<T> = Result<T, (&'static str, String)>;

fn require(holds: bool, key: &'static str, why: impl ToString) -> Checked<()> {
    if holds { Ok(()) } else { Err((key, why.to_string())) }
}

impl Scenario {
    pub fn parse(name: &str, source: &Source) -> Result<Self, ConfigError> {
        let file: File = source.parse()?;
        let locate = |finding: Finding| source.invalid(&finding.key, finding.why);
        let (settings, warnings) =
            Settings::from_sections(&file.presence, &file.profile, &BTreeMap::new())
                .map_err(locate)?;
        if !(Span::secs(1)..=MAX_DURATION).contains(&file.duration) {
            return Err(source.invalid(&["duration"], "it must lie between 1s and a year"));
        } else if file.field.is_empty() {
            return Err(source.invalid(&["field"], "a scenario needs at least one"));
        }
        let mut links: BTreeMap<&str, LinkModel> = LinkModel::PRESETS.into();
        for (name, section) in &file.link {
            let link = section
                .build(name)
                .map_err(|(key, why)| source.invalid(&["link", name, key], why))?;
            links.insert(name, link);
        }
        let mut scenario = Self {
            name: name.to_owned(),
            description: file.description.clone(),
            duration: file.duration,
            settings,
            fields: Vec::new(),
            faults: Vec::new(),
            warnings: warnings.into_iter().map(|it| locate(it).0).collect(),
        };
        let within = |list, index: usize| {
            move |(key, why)| source.invalid(&[list, &*index.to_string(), key], why)
        };
        for (index, section) in file.field.iter().enumerate() {
            scenario.fields.push(section.build(&scenario, &links).map_err(within("field", index))?);
        }
        for (index, section) in file.fault.iter().enumerate() {
            scenario.faults.extend(section.build(&scenario).map_err(within("fault", index))?);
        }
        scenario.faults.sort_by_key(|fault| fault.during.start);
        Ok(scenario)
    }
}

fn look_up<T: Copy>(key: &'static str, name: &str, known: &[(&str, T)]) -> Checked<T> {
    let found = known.iter().find(|(its, _)| *its == name).map(|(_, value)| *value);
    found.ok_or_else(|| {
        (key, format!("unknown `{name}`; {}", suggest(name, known.iter().map(|it| it.0))))
    })
}

impl LinkSection {
    fn build(&self, name: &str) -> Checked<LinkModel> {
        let base = match &self.like {
            Some(like) => look_up("like", like, &LinkModel::PRESETS)?,
            None => look_up("like", name, &LinkModel::PRESETS).unwrap_or(LinkModel::WIRED),
        };
        // "0s" turns off what a preset has.
        let optional = |own: Option<Span>, base| own.or(base).filter(|span| *span > Span::ZERO);
        let link = LinkModel {
            delay: self.delay.unwrap_or(base.delay),
            kbit_per_s: self.kbit_per_s.unwrap_or(base.kbit_per_s),
            loss: self.loss.unwrap_or(base.loss),
            burst_loss: self.burst_loss.unwrap_or(base.burst_loss),
            burst_every: optional(self.burst_every, base.burst_every),
            burst_length: self.burst_length.unwrap_or(base.burst_length),
            reset_every: optional(self.reset_every, base.reset_every),
            half_open_every: optional(self.half_open_every, base.half_open_every),
            nat_timeout: optional(self.nat_timeout, base.nat_timeout),
        };
        let share = "it is a share of packets, from 0 to 1: write 5 % as 0.05";
        require((0.0..=1.0).contains(&link.loss), "loss", share)?;
        require((0.0..=1.0).contains(&link.burst_loss), "burst_loss", share)?;
        require(link.kbit_per_s > 0, "kbit_per_s", "it must be 1 or more")?;
        require(link.delay <= Span::secs(60), "delay", "it must be 60s or less")?;
        require(
            link.burst_every.is_none_or(|it| it >= Span::secs(1)),
            "burst_every",
            "it must be 1s or more",
        )?;
        let bursts_bite =
            link.burst_every.is_none() || (link.burst_loss > 0.0 && link.burst_length > Span::ZERO);
        require(bursts_bite, "burst_every", "it needs burst_loss and burst_length too")?;
        Ok(link)
    }
}

impl FieldSection {
    fn build(&self, scenario: &Scenario, links: &BTreeMap<&str, LinkModel>) -> Checked<Field> {
        let profiles: Vec<_> =
            scenario.settings.profiles.iter().map(|(name, it)| (name.as_str(), it)).collect();
        let profile = self.profile.as_deref().unwrap_or(DEFAULT);
        let period = self.period.unwrap_or(look_up("profile", profile, &profiles)?.period);
        let links: Vec<_> = links.iter().map(|(name, link)| (*name, *link)).collect();
        let field = Field {
            name: self.name.to_string(),
            gateways: self.gateways.unwrap_or(1),
            sensors: self.sensors,
            profile: profile.to_owned(),
            period,
            sensor_period: self.sensor_period.unwrap_or(period),
            link: look_up("link", self.link.as_deref().unwrap_or("good-4g"), &links)?,
            spool_bytes: self.spool_size.map_or(DEFAULT_SPOOL_BYTES, |size| size.0),
        };
        let room = MAX_GATEWAYS - scenario.fields.iter().map(|it| it.gateways).sum::<usize>();
        let (periods, why) = (MIN_PERIOD..=MAX_PERIOD, "it must lie between 1s and 24h");
        require(
            field.name.len() <= 40 && !field.name.contains('.'),
            "name",
            "use up to 40 characters, and no dot",
        )?;
        require(
            scenario.fields.iter().all(|it| it.name != field.name),
            "name",
            "another field has it",
        )?;
        require(
            (1..=room).contains(&field.gateways),
            "gateways",
            format!("1 or more, and {MAX_GATEWAYS} in all"),
        )?;
        require(field.sensors <= MAX_SENSORS, "sensors", format!("at most {MAX_SENSORS}"))?;
        require(periods.contains(&field.period), "period", why)?;
        require(periods.contains(&field.sensor_period), "sensor_period", why)?;
        require(field.spool_bytes >= MIN_SPOOL_BYTES, "spool_size", "it must be 256KiB or more")?;
        Ok(field)
    }
}

impl FaultSection {
    fn build(&self, scenario: &Scenario) -> Checked<Vec<Fault>> {
        use FaultKind::{ClockStep, DeadProbe, MassReconnect};
        let (gateways, target) = self.target(scenario)?;
        let is_instant = matches!(self.kind, MassReconnect | ClockStep);
        require(self.at < scenario.duration, "at", "it lies after the scenario's end")?;
        require(
            self.sensor.is_none() || self.kind == DeadProbe,
            "sensor",
            "only a dead-probe takes it",
        )?;
        require(
            self.by.is_some() == (self.kind == ClockStep),
            "by",
            "a clock-step needs it, and nothing else takes it",
        )?;
        require(!is_instant || self.length.is_none(), "for", "this fault is over at once")?;
        let step = match self
            .by
            .as_deref()
            .map(|by| by.strip_prefix('-').ok_or(by.trim_start_matches('+')))
        {
            None => Ok(Span::ZERO),
            Some(Ok(back)) => back.parse().map(|span: Span| span * -1),
            Some(Err(forward)) => forward.parse(),
        };
        let step = step.map_err(|why| ("by", why))?;
        require(step.0.abs() <= MAX_DURATION.0 * 100, "by", "it must be 100 years or less")?;
        let length = if is_instant { Span::ZERO } else { self.length.unwrap_or(scenario.duration) };
        require(
            self.every.is_none_or(|every| every > length),
            "every",
            "it must be longer than `for`",
        )?;
        let every = self.every.unwrap_or(scenario.duration);
        let repeats = ((scenario.duration - self.at).0 - 1) / every.0 + 1;
        let has_room = repeats as usize + scenario.faults.len() <= MAX_FAULTS;
        require(has_room, "every", format!("a scenario takes at most {MAX_FAULTS} faults"))?;
        let fault = |repeat| {
            let start = Moment(0) + self.at + every * repeat;
            let (during, sensor) =
                (start..(start + length).min(scenario.end()), self.sensor.map(|n| n - 1));
            Fault {
                kind: self.kind,
                during,
                gateways: gateways.clone(),
                sensor,
                step,
                target: target.clone(),
            }
        };
        Ok((0..repeats).map(fault).collect())
    }

    fn target(&self, scenario: &Scenario) -> Checked<(std::ops::Range<usize>, String)> {
        use FaultKind::{
            AggregatorCrash, AggregatorFreeze, AggregatorRestart, BrokerRestart, ClockStep,
            DeadProbe,
        };
        let in_cloud = matches!(
            self.kind,
            BrokerRestart | AggregatorRestart | AggregatorCrash | AggregatorFreeze
        );
        require(
            !in_cloud || self.field.is_none(),
            "field",
            "this fault strikes the cloud, not a field",
        )?;
        let Some(name) = &self.field else {
            require(
                self.gateway.is_none() && self.kind != DeadProbe,
                "field",
                "say which field it strikes",
            )?;
            return Ok(match self.kind {
                BrokerRestart => (0..0, "the broker".to_owned()),
                kind if in_cloud || kind == ClockStep => (0..0, "the aggregator".to_owned()),
                _ => (
                    0..scenario.fields.iter().map(|it| it.gateways).sum(),
                    "the whole farm".to_owned(),
                ),
            });
        };
        let fields: Vec<_> =
            scenario.fields.iter().map(|field| (field.name.as_str(), field)).collect();
        let field = look_up("field", name, &fields)?;
        let first: usize =
            scenario.fields.iter().take_while(|it| it.name != *name).map(|it| it.gateways).sum();
        let numbered = |number: Option<usize>, count, key| {
            let fits = count > 0 && number.is_none_or(|number| (1..=count).contains(&number));
            require(fits, key, format!("field {name} has {count}, counted from 1"))
        };
        numbered(self.gateway, field.gateways, "gateway")?;
        let (gateways, whom) = match self.gateway {
            Some(number) => {
                (first + number - 1..first + number, format!("gateway {name}-{number}"))
            }
            None => (first..first + field.gateways, format!("field {name}")),
        };
        if self.kind != DeadProbe && self.sensor.is_none() {
            return Ok((gateways, whom));
        }
        numbered(self.sensor, field.sensors, "sensor")?;
        let probe = self
            .sensor
            .map_or("every probe".to_owned(), |n| format!("probe {}", sensor_name(n - 1)));
        Ok((gateways, format!("{probe} of {whom}")))
    }
}

//! The aggregator: the real judge and incidents, over a store in memory, with checks on each step.

use std::collections::BTreeMap;

use stillup_gateway::Uplink;
use stillup_presence::incidents::{Audience, Incidents, NoticeKind, Subject};
use stillup_presence::{
    Changes, Checkpoint, Counts, DeviceKey, Edit, Facts, Message, Presence, Probe, Reason, Scope,
    Settings, State, Transition,
};
use stillup_protocol::{Ack, DeviceId, Moment, Span, Stamp, Timestamp};

use super::World;
use super::gateway::Node;
use super::plain::Plain;
use super::truth::Verdict;
use super::untold::Untold;
use crate::scenario::{Fault, FaultKind, Scenario, Site, sensor_name};

/// Wall time when a scenario starts.
pub const START: Timestamp = Timestamp(1_800_000_000_000);
/// How long the aggregator takes to find a broker that is back.
const RECONNECT: Span = Span::millis(500);
/// A broker gives up a subscriber that is frozen for this long.
const BROKERS_PATIENCE: Span = Span::secs(90);
const MAX_TRANSITIONS_KEPT: usize = 10_000;

pub struct Cloud {
    settings: Settings,
    /// `None` while the process is not running.
    presence: Option<Presence>,
    stored: BTreeMap<DeviceKey, Facts>,
    checkpoint: Checkpoint,
    /// How many faults of each kind are upon it.
    stops: u32,
    freezes: u32,
    broker_stops: u32,
    frozen_at: Moment,
    unread: Vec<(usize, Box<Uplink>)>,
    connects_at: Moment,
    clock_steps: Span,
    /// Each device's place in `verdicts`, and its last state and version.
    places: BTreeMap<DeviceId, (usize, State, u32)>,
    pub incidents: Incidents,
    untold: Untold,
    pub announced_incidents: u64,
    pub notifications: u64,
    pub verdicts: Vec<Vec<Verdict>>,
    pub transitions: Vec<(Moment, Transition)>,
    pub plain: Plain,
    pub violations: Vec<String>,
}

impl Cloud {
    pub fn new(scenario: &Scenario, sites: &[Site<'_>]) -> Self {
        let start = Stamp { moment: Moment(0), wall: START };
        let (mut presence, mut places) =
            (Presence::new(scenario.settings.clone(), start, None), BTreeMap::new());
        for site in sites {
            let text = |text: &str| Some(Some(text.to_owned()));
            let edit = Edit {
                region: text(&site.field.name),
                profile: text(&site.field.profile),
                ..Edit::default()
            };
            // What `max_devices` refuses shows as a field that does not converge.
            let _ = presence.register(start, &Scope::All, &site.id, &edit);
            let sensors = (0..site.field.sensors)
                .filter_map(|index| site.id.sensor(&sensor_name(index)).ok());
            for id in std::iter::once(site.id.clone()).chain(sensors) {
                places.insert(id, (places.len(), State::Inactive, 0));
            }
        }
        let mut cloud = Self {
            settings: scenario.settings.clone(),
            presence: Some(presence),
            stored: BTreeMap::new(),
            checkpoint: Checkpoint::default(),
            stops: 0,
            freezes: 0,
            broker_stops: 0,
            frozen_at: Moment(0),
            unread: Vec::new(),
            connects_at: Moment(0),
            clock_steps: Span::ZERO,
            incidents: Incidents::new(vec![Audience::of_everything("sim")], 0, Vec::new()),
            untold: Untold::default(),
            announced_incidents: 0,
            notifications: 0,
            verdicts: vec![Vec::new(); places.len()],
            transitions: Vec::new(),
            plain: Plain::new(scenario, sites),
            places,
            violations: Vec::new(),
        };
        cloud.commit(Moment(0));
        cloud
    }

    pub fn is_broker_up(&self) -> bool {
        self.broker_stops == 0
    }

    pub fn devices(&self) -> impl Iterator<Item = &Facts> {
        self.stored.values()
    }

    fn stamp(&self, now: Moment) -> Stamp {
        Stamp { moment: now, wall: START + Span(now.0) + self.clock_steps }
    }

    fn connected(&mut self, now: Moment) -> Option<&mut Presence> {
        self.presence.as_mut().filter(|_| self.broker_stops == 0 && now >= self.connects_at)
    }

    pub fn scan(&mut self, now: Moment) {
        let stamp = self.stamp(now);
        if self.freezes > 0 || self.presence.is_none() {
            return;
        }
        if let Some(presence) = self.connected(now) {
            presence.probe_returned(stamp, Probe { sent: now, intact: true });
        }
        self.commit(now);
        // Incidents are given true time: a stepped clock would only shift when they are told.
        for notice in self.incidents.advance(START + Span(now.0)) {
            self.notifications += 1;
            self.announced_incidents += u64::from(notice.kind == NoticeKind::Opened);
            self.untold.hear(notice);
        }
        let listened = self.connected(now).is_some().then_some(self.settings.scan_interval);
        for id in self.untold.pass(listened.unwrap_or_default()) {
            self.violations
                .push(format!("{id} at {}: its lasting outage is not told", Span(now.0)));
        }
        self.incidents.take_changed();
    }

    pub fn receive(
        &mut self,
        now: Moment,
        node: &mut Node<'_>,
        message: Box<Uplink>,
    ) -> Option<Ack> {
        let (stamp, is_frozen) = (self.stamp(now), self.freezes > 0);
        let presence = self.connected(now)?;
        if is_frozen {
            self.unread.push((node.site.index, message));
            return None;
        }
        let live = match &*message {
            Uplink::Status(status) => Some(Message::Status(status)),
            Uplink::Heartbeat(heartbeat) => Some(Message::Heartbeat(heartbeat)),
            Uplink::Report(report) => Some(Message::Report(report)),
            Uplink::ConfigAck(ack) => Some(Message::ConfigAck(*ack)),
            Uplink::Backlog(_) => None,
        };
        if let Some(live) = live {
            // A will that is fenced out is no fault.
            let _ = presence.hear(stamp, &node.site.id, live);
            self.plain.hear(now, node.site.index, &node.ledger, live);
            self.commit(now);
        }
        let (boot, up, records) = match &*message {
            Uplink::Report(report) => {
                let dated = report
                    .records
                    .iter()
                    .map(|record| (record, report.time_of(record, stamp.wall)));
                node.ledger.store(report.boot, false, dated);
                (report.boot, Some(report.up), &report.records)
            }
            Uplink::Backlog(backlog) => {
                let dated = backlog
                    .records
                    .iter()
                    .map(|record| (record, backlog.time_of(record).min(stamp.wall)));
                node.ledger.store(backlog.boot, backlog.uncertain, dated);
                (backlog.boot, None, &backlog.records)
            }
            _ => return None,
        };
        Some(Ack {
            boot,
            seqs: records.iter().map(|record| record.seq).collect(),
            up,
            at: stamp.wall.0,
        })
    }

    fn commit(&mut self, now: Moment) {
        if let Some(presence) = self.presence.as_mut().filter(|presence| presence.has_changes()) {
            let changes = presence.take_changes();
            self.incidents.set_census(presence.census());
            self.store(now, changes);
        }
    }

    fn store(&mut self, now: Moment, mut changes: Changes) {
        self.checkpoint = changes.checkpoint;
        changes.apply_to(&mut self.stored);
        for transition in changes.transitions {
            self.follow(now, &transition);
            self.untold.follow(&transition);
            let in_true_time = Transition { at: START + Span(now.0), ..transition };
            self.incidents.apply(&in_true_time, Subject::from(&self.stored[&in_true_time.key]));
            if self.transitions.len() < MAX_TRANSITIONS_KEPT {
                self.transitions.push((now, in_true_time));
            }
        }
    }

    fn follow(&mut self, now: Moment, it: &Transition) {
        let Some((place, state, version)) = self.places.get_mut(&it.device_id) else { return };
        let (verdicts, last_sign) = (&mut self.verdicts[*place], self.plain.last_sign(*place));
        let mut check = |holds: bool, what: &str| {
            if !holds {
                self.violations.push(format!("{} at {}: {what}", it.device_id, Span(now.0)));
            }
        };
        check(
            (it.from, it.version) == (*state, *version + 1),
            "its transitions do not form a chain",
        );
        let is_timeout = it.reason == Some(Reason::Timeout);
        check(!is_timeout || now - last_sign >= it.timeout, "it timed out early");
        (*state, *version) = (it.to, it.version);
        if let Some(open) =
            verdicts.last_mut().filter(|verdict| verdict.during.end == Moment::NEVER)
        {
            open.during.end = now;
        }
        if it.to == State::Offline {
            let blames_probe = is_timeout && it.parent.is_some();
            verdicts.push(Verdict { during: now..Moment::NEVER, last_sign, blames_probe });
        }
    }

    pub fn check_counts(&self) -> Result<(), String> {
        let mut recount = Counts::default();
        self.devices().for_each(|device| recount.add(device.status.state, 1));
        match self.presence.as_ref().map(Presence::counts) {
            Some(counts) if counts != recount => {
                Err(format!("{counts:?} differ from the stored {recount:?}"))
            }
            _ => Ok(()),
        }
    }

    fn stop(&mut self, now: Moment, in_order: bool) {
        self.unread.clear();
        if let Some(mut presence) = self.presence.take().filter(|_| in_order) {
            self.store(now, presence.take_final_changes());
        }
    }

    fn start(&mut self, now: Moment) {
        let stamp = self.stamp(now);
        let mut presence = Presence::new(self.settings.clone(), stamp, Some(self.checkpoint));
        let restored =
            self.stored.values().try_for_each(|facts| presence.restore(stamp, facts.clone()));
        self.violations.extend(restored.err().map(|error| error.to_string()));
        self.presence = Some(presence);
    }

    fn lose_connection(&mut self, until: Moment) {
        self.unread.clear();
        self.presence.iter_mut().for_each(Presence::connection_lost);
        self.connects_at = until + RECONNECT;
    }
}

impl World<'_> {
    pub(super) fn suffer_in_cloud(&mut self, fault: &Fault, begins: bool) {
        let now = self.now;
        if fault.kind == FaultKind::BrokerRestart && begins {
            // A broker that stops in order publishes every will on its way out.
            (0..self.nodes.len()).for_each(|gateway| self.end_session(gateway, true));
        }
        let cloud = &mut self.cloud;
        let count = |faults: &mut u32| {
            *faults = if begins { *faults + 1 } else { *faults - 1 };
            *faults == u32::from(begins)
        };
        match fault.kind {
            FaultKind::ClockStep if begins => cloud.clock_steps += fault.step,
            FaultKind::BrokerRestart => {
                count(&mut cloud.broker_stops);
                cloud.lose_connection(now);
            }
            FaultKind::AggregatorRestart | FaultKind::AggregatorCrash
                if count(&mut cloud.stops) =>
            {
                match begins {
                    true => cloud.stop(now, fault.kind == FaultKind::AggregatorRestart),
                    false => cloud.start(now),
                }
            }
            FaultKind::AggregatorFreeze if count(&mut cloud.freezes) => match begins {
                true => cloud.frozen_at = now,
                false if now - cloud.frozen_at > BROKERS_PATIENCE => cloud.lose_connection(now),
                false => {
                    let unread = std::mem::take(&mut cloud.unread);
                    unread
                        .into_iter()
                        .for_each(|(gateway, message)| self.publish(gateway, message));
                }
            },
            _ => {}
        }
    }
}

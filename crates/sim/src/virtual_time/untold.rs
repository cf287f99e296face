//! Checks that every lasting outage is told by name, going only by transitions and notices.

use std::collections::BTreeMap;

use stillup_presence::incidents::{Incident, Kind, Notice};
use stillup_presence::{State, Transition};
use stillup_protocol::{DeviceId, Span};

/// The bound in docs/alerts.md: this many timeouts, and twelve `group_wait`s.
const TIMEOUTS: i64 = 10;
const WAITS: Span = Span::secs(120);

#[derive(Default)]
pub struct Untold {
    /// How long the aggregator has listened. The bound leaves other time out.
    watched: Span,
    longest_timeout: Span,
    /// Each OFFLINE device's verdict, and when it was last known to be told.
    offline: BTreeMap<DeviceId, (Transition, Span)>,
    /// As the last notice showed each, until one closes it.
    told: BTreeMap<i64, Incident>,
}

impl Untold {
    pub fn follow(&mut self, transition: &Transition) {
        self.longest_timeout = self.longest_timeout.max(transition.timeout);
        match transition.to {
            State::Offline => self
                .offline
                .insert(transition.device_id.clone(), (transition.clone(), self.watched)),
            _ => self.offline.remove(&transition.device_id),
        };
    }

    pub fn hear(&mut self, Notice { incident, .. }: Notice) {
        if incident.closed.is_none() {
            self.told.insert(incident.id, incident);
        } else if let Some(closed) = self.told.remove(&incident.id) {
            let spoken_for = self.offline.values_mut().filter(|(it, _)| names(&closed, it));
            spoken_for.for_each(|(_, since)| *since = self.watched);
        }
    }

    /// Returns the devices that have now been OFFLINE for too long with nobody told.
    pub fn pass(&mut self, span: Span) -> Vec<DeviceId> {
        self.watched += span;
        let overdue_before = self.watched - self.longest_timeout * TIMEOUTS - WAITS;
        let mut untold = Vec::new();
        for (verdict, since) in self.offline.values_mut().filter(|it| it.1 < overdue_before) {
            *since = self.watched;
            if !self.told.values().any(|incident| names(incident, verdict)) {
                untold.push(verdict.device_id.clone());
            }
        }
        untold
    }
}

/// A gateway stands for its sensors. To be called unstable is not to be called dead.
fn names(incident: &Incident, verdict: &Transition) -> bool {
    let is_it = |id: &str| id == &*verdict.device_id || Some(id) == verdict.parent.as_deref();
    let region = &incident.subject.class.region;
    let is_among_unlisted = incident.size as usize > incident.listed.len()
        && (region.is_none() || *region == verdict.region);
    match incident.kind {
        _ if incident.flapping => false,
        Kind::Outage => incident.subject.device.as_deref().is_some_and(is_it),
        kind => {
            kind.is_of_many() && (is_among_unlisted || incident.listed.iter().any(|id| is_it(id)))
        }
    }
}

#[test]
fn an_outage_that_no_notice_names_is_found_just_past_the_bound() {
    use stillup_presence::{Presence, Scope, Settings};

    let (now, id) = (stillup_protocol::Stamp::default(), "a".parse::<DeviceId>().unwrap());
    let mut presence = Presence::new(Settings::default(), now, None);
    presence.hear(now, &id, stillup_presence::Message::Heartbeat(&Default::default())).unwrap();
    presence.mark_offline(now, &Scope::All, &id).unwrap();
    let mut untold = Untold::default();
    presence.take_changes().transitions.iter().for_each(|it| untold.follow(it));
    assert_eq!(untold.pass(Span::secs(900) + WAITS), []);
    assert_eq!(untold.pass(Span::secs(1)), [id]);
}

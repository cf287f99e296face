use std::sync::Arc;

use stillup_protocol::{DeviceId, Span, Timestamp, words};

use crate::DeviceKey;

words! {
    pub enum State {
        Inactive = "INACTIVE",
        Online = "ONLINE",
        Recovering = "RECOVERING",
        Offline = "OFFLINE",
    }
}

words! {
    /// Why a device is OFFLINE.
    pub enum Reason {
        Timeout = "TIMEOUT",
        Lwt = "LWT",
        Shutdown = "SHUTDOWN",
        Gateway = "GATEWAY",
        Manual = "MANUAL",
    }
}

words! {
    /// The event that makes a transition.
    pub enum Trigger {
        Heartbeat = "HEARTBEAT",
        Confirm = "CONFIRM",
        Timeout = "TIMEOUT",
        Lwt = "LWT",
        Shutdown = "SHUTDOWN",
        Gateway = "GATEWAY",
        Manual = "MANUAL",
    }
}

/// One step of one device, identified by `key` and `version`.
#[derive(Debug, Clone, PartialEq)]
pub struct Transition {
    pub key: DeviceKey,
    pub version: u32,
    pub device_id: DeviceId,
    pub tenant: Arc<str>,
    pub region: Option<Arc<str>>,
    pub parent: Option<DeviceId>,
    pub at: Timestamp,
    pub from: State,
    pub to: State,
    pub event: Trigger,
    pub reason: Option<Reason>,
    pub last_seen: Option<Timestamp>,
    pub timeout: Span,
}

/// Devices by state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts([u64; 4]);

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Online | Self::Recovering)
    }

    /// The whole transition table. `None` means that the event changes nothing here.
    pub(crate) fn after(
        self,
        reason: Option<Reason>,
        event: Trigger,
    ) -> Option<(Self, Option<Reason>)> {
        use State::{Inactive, Offline, Online, Recovering};
        let offline = |reason| Some((Offline, Some(reason)));
        let behind_gateway = reason == Some(Reason::Gateway);
        match (self, event) {
            (Inactive, Trigger::Heartbeat) | (Recovering, Trigger::Confirm) => Some((Online, None)),
            (Online | Recovering, Trigger::Timeout) => offline(Reason::Timeout),
            (Online | Recovering, Trigger::Lwt) => offline(Reason::Lwt),
            (Online | Recovering, Trigger::Shutdown) => offline(Reason::Shutdown),
            (Online | Recovering, Trigger::Gateway) => offline(Reason::Gateway),
            (Online | Recovering, Trigger::Manual) => offline(Reason::Manual),
            (Offline, Trigger::Heartbeat | Trigger::Gateway) if behind_gateway => {
                Some((Online, None))
            }
            (Offline, Trigger::Timeout) if behind_gateway => offline(Reason::Timeout),
            (Offline, Trigger::Heartbeat) => Some((Recovering, None)),
            (Online, Trigger::Heartbeat | Trigger::Confirm)
            | (Recovering, Trigger::Heartbeat)
            | (Inactive | Offline, _) => None,
        }
    }
}

impl Counts {
    pub fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn add(&mut self, state: State, devices: i64) {
        self.0[state as usize] = self.of(state).saturating_add_signed(devices);
    }
}

use serde::Serialize;
use stillup_presence::{Reason, State, Transition, Trigger};
use stillup_protocol::{DeviceId, Timestamp};

#[derive(Debug, Clone, Default)]
pub struct DeviceFilter {
    pub id: Option<String>,
    pub state: Option<State>,
    pub tenant: Option<String>,
    pub region: Option<String>,
    pub kind: Option<String>,
    pub parent: Option<String>,
    /// The start of an id or a name, in any case.
    pub prefix: Option<String>,
    /// Only ids after this one.
    pub after: Option<String>,
    pub limit: usize,
}

/// Both ends are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
}

/// A committed transition. It serializes as users see it, on every route and topic.
#[derive(Debug, Clone, PartialEq)]
pub struct FeedEntry {
    /// Gap-free, in commit order.
    pub id: i64,
    pub transition: Transition,
}

impl Period {
    pub const ALWAYS: Self = Self { from: Timestamp(i64::MIN), to: Timestamp(i64::MAX) };
}

impl Serialize for FeedEntry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Public<'t> {
            id: i64,
            device_id: &'t DeviceId,
            tenant: &'t str,
            region: Option<&'t str>,
            parent: Option<&'t DeviceId>,
            at: Timestamp,
            from: State,
            to: State,
            event: Trigger,
            reason: Option<Reason>,
            last_seen: Option<Timestamp>,
            timeout_s: serde_json::Value,
        }

        let it = &self.transition;
        let public = Public {
            id: self.id,
            device_id: &it.device_id,
            tenant: &it.tenant,
            region: it.region.as_deref(),
            parent: it.parent.as_ref(),
            at: it.at,
            from: it.from,
            to: it.to,
            event: it.event,
            reason: it.reason,
            last_seen: it.last_seen,
            timeout_s: it.timeout.json_secs(),
        };
        public.serialize(serializer)
    }
}

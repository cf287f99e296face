//! Committed changes of status, on their way to Redis.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;
use stillup_presence::{Changes, DeviceKey, DeviceStatus, Facts, Reason, State};
use stillup_protocol::{DeviceId, Timestamp};
use tokio::sync::Notify;

/// Past this many, a rebuild is the quicker way.
const MAX_WAITING: usize = 500_000;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Update {
    pub id: DeviceId,
    pub key: DeviceKey,
    pub version: u32,
    /// `None` if the device is removed.
    pub status: Option<Status>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Status {
    tenant: Arc<str>,
    state: State,
    reason: Option<Reason>,
    state_changed: Timestamp,
}

#[derive(Default)]
pub(crate) struct Updates {
    queue: Mutex<Queue>,
    pub(super) released: Notify,
}

#[derive(Default)]
struct Queue {
    /// Those of the commit in flight, which a reader of the store may already see.
    staged: Vec<Update>,
    /// `None` while nobody follows, and after an overflow.
    committed: Option<Vec<Update>>,
    commits: u64,
}

impl Update {
    fn new(id: &DeviceId, key: DeviceKey, tenant: &Arc<str>, status: &DeviceStatus) -> Self {
        let DeviceStatus { state, reason, state_changed, version, .. } = *status;
        let status = Some(Status { tenant: tenant.clone(), state, reason, state_changed });
        Self { id: id.clone(), key, version, status }
    }

    pub fn sample() -> Self {
        let status = DeviceStatus { state: State::Online, ..DeviceStatus::inactive(Timestamp(1)) };
        Self::new(&"sample".parse().expect("a valid id"), DeviceKey(1), &"sample".into(), &status)
    }

    pub fn of(facts: &Facts) -> Self {
        Self::new(&facts.id, facts.key, &facts.registration.tenant, &facts.status)
    }

    /// Empty for a removal.
    pub fn json(&self) -> String {
        let Some(Status { tenant, state, reason, state_changed }) = &self.status else {
            return String::new();
        };
        let status = json!({
            "state": state,
            "offline_reason": reason,
            "state_changed": state_changed,
            "version": self.version,
            "tenant": tenant,
            "key": self.key,
        });
        status.to_string()
    }

    /// The tenant in whose set it belongs.
    pub fn online_in(&self) -> Option<&str> {
        self.status.as_ref().filter(|it| it.state == State::Online).map(|it| &*it.tenant)
    }
}

impl Updates {
    /// Before a commit.
    pub fn stage(&self, changes: &Changes) {
        let moved: HashMap<_, _> = changes.transitions.iter().map(|it| (it.key, it)).collect();
        let removal = |(key, id): &(_, DeviceId)| Update {
            id: id.clone(),
            key: *key,
            version: u32::MAX,
            status: None,
        };
        let stepped = changes.statuses.iter().filter_map(|(key, status)| {
            moved.get(key).map(|it| Update::new(&it.device_id, *key, &it.tenant, status))
        });
        let removed = changes.removed.iter().map(removal);
        let staged = removed.chain(changes.devices.iter().map(Update::of)).chain(stepped).collect();
        self.queue().staged = staged;
    }

    /// After it.
    pub fn release(&self) {
        let mut queue = self.queue();
        let staged = take(&mut queue.staged);
        if !staged.is_empty() {
            queue.commits += 1;
            queue.committed.take_if(|waiting| waiting.len() > MAX_WAITING);
            queue.committed.iter_mut().for_each(|waiting| waiting.extend_from_slice(&staged));
            self.released.notify_one();
        }
    }

    pub(super) fn follow(&self, follow: bool) {
        self.queue().committed = follow.then(Vec::new);
    }

    /// `None` if some were dropped.
    pub(super) fn take(&self) -> Option<Vec<Update>> {
        self.queue().committed.as_mut().map(take)
    }

    pub fn waiting(&self) -> usize {
        self.queue().committed.as_ref().map_or(0, Vec::len)
    }

    /// The devices for which Redis may rightly be behind the store.
    pub(super) fn unwritten(&self) -> HashSet<DeviceId> {
        let queue = self.queue();
        queue
            .staged
            .iter()
            .chain(queue.committed.iter().flatten())
            .map(|it| it.id.clone())
            .collect()
    }

    /// The number of commits so far, if Redis has been given them all.
    pub(super) fn settled_at(&self) -> Option<u64> {
        let queue = self.queue();
        (queue.staged.is_empty() && queue.committed.as_ref()?.is_empty()).then_some(queue.commits)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

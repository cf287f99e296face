//! How the rest of the program queries and commands a running aggregator.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use stillup_presence::{Edit, Effect, Facts, Ignored, Presence, Refusal, Scope};
use stillup_protocol::{DeviceId, Stamp};
use stillup_store::{INCIDENTS_FOLLOWER, Store, StoreError};
use tokio::sync::{mpsc, oneshot, watch};

use crate::incidents::{Asked, Request};
use crate::pipeline::{Input, Lookup};
use crate::{Feed, Metrics, Readiness, Rules, Shard, Shared, announcer, subscribe_beside};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const IMPORT_TIMEOUT: Duration = Duration::from_secs(120);
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) inputs: mpsc::Sender<Input>,
    pub(crate) lookups: mpsc::Sender<Lookup>,
    pub(crate) requests: mpsc::Sender<Asked>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the aggregator is overloaded or stopping, and did nothing; try again")]
    Busy,
    #[error("the change is not stored yet, and will be once the database works; see /readyz")]
    NotStored,
}

impl Handle {
    pub fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    pub fn readiness(&self) -> Readiness {
        self.shared.health.readiness(self.shared.clock.now().moment)
    }

    /// How much waits in each queue, and for each follower of the feed.
    pub async fn queues(&self) -> Result<Vec<(&'static str, u64)>, StoreError> {
        let mut queues = vec![
            ("shard", (self.inputs.max_capacity() - self.inputs.capacity()) as u64),
            ("store", self.shared.health.signs().waiting_transitions as u64),
            ("redis", self.shared.updates.waiting() as u64),
        ];
        for follower in [announcer::FOLLOWER, INCIDENTS_FOLLOWER] {
            let cursor = self.store().cursor(follower).await?;
            queues
                .push((follower, (self.store().feed_end().await? - cursor).max(0).unsigned_abs()));
        }
        Ok(queues)
    }

    /// `None` if no Redis is configured.
    pub fn views_are_whole(&self) -> Option<bool> {
        self.shared.has_views.then(|| self.shared.health.signs().redis_error.is_none())
    }

    /// Transitions after the feed id `after`.
    pub fn feed(&self, scope: Scope, after: i64) -> Feed {
        Feed::new(self.shared.clone(), scope, after)
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.shared.rules.borrow().clone()
    }

    /// Wholly or not at all.
    pub async fn set_rules(&self, rules: Rules) -> Result<(), String> {
        let Shared { broker, topics, client_id, .. } = &*self.shared;
        let filters = rules.filters(topics, client_id);
        // A subscription that the broker refuses would cost the intake its connection.
        if self.readiness().listening && filters != self.rules().filters(topics, client_id) {
            subscribe_beside(broker, client_id, filters).await?;
        }
        let (shared, (reply, replied)) = (self.shared.clone(), oneshot::channel());
        let command = Input::Command(Box::new(move |shard, now| {
            let outcome = shard.presence.reconfigure(now, rules.presence.clone());
            if outcome.is_ok() {
                shard.sources = rules.sources.clone();
                shared.rules.send_replace(rules.into());
            }
            let _ = reply.send(outcome);
            Box::new(|| ())
        }));
        let busy = CommandError::Busy.to_string();
        self.inputs.try_send(command).map_err(|_| &busy)?;
        replied.await.map_err(|_| busy)?.map_err(|missing| missing.to_string())?;
        // If incidents are held up, they start over with the new rules anyway.
        let _ = self.request(Request::ReloadAudiences).await;
        Ok(())
    }

    pub fn keeps_readings(&self) -> bool {
        self.shared.readings.store
    }

    pub fn notifiers(&self) -> Vec<Arc<str>> {
        self.rules().audiences.iter().map(|it| it.name.clone()).collect()
    }

    /// Changes whenever a state, a registration or an incident has changed, for any tenant.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    /// Changes whenever notices have been queued.
    pub fn outbox_grew(&self) -> watch::Receiver<()> {
        self.shared.outbox_grew.subscribe()
    }

    /// False if the incident is not open.
    pub async fn acknowledge(&self, incident: i64) -> Result<bool, CommandError> {
        self.request(Request::Acknowledge(incident)).await
    }

    /// Puts the stored maintenance windows into force.
    pub async fn reload_windows(&self) -> Result<(), CommandError> {
        self.request(Request::ReloadWindows).await.map(drop)
    }

    async fn request(&self, request: Request) -> Result<bool, CommandError> {
        let (reply, replied) = oneshot::channel();
        self.requests.try_send((request, reply)).map_err(|_| CommandError::Busy)?;
        let answer = tokio::time::timeout(COMMAND_TIMEOUT, replied).await;
        answer.map_err(|_| CommandError::NotStored)?.map_err(|_| CommandError::Busy)
    }

    /// Brings stored devices' `last_seen` and the like up to date. A state is never changed here:
    /// a device that has moved on since it was stored is left as it was stored. Returns for each
    /// whether it is unverified.
    pub async fn freshen(&self, devices: &mut [Facts]) -> Vec<bool> {
        let wanted: Vec<_> =
            devices.iter().map(|it| (it.id.clone(), it.key, it.status.version)).collect();
        let lookup = move |presence: &mut Presence| {
            let live = wanted.iter().map(|(id, key, version)| {
                let live = presence
                    .device(id)
                    .filter(|it| it.key == *key && it.status.version == *version)?;
                Some((live.status.clone(), presence.is_unverified(id)))
            });
            live.collect::<Vec<_>>()
        };
        let live = tokio::time::timeout(LOOKUP_TIMEOUT, self.with_presence(lookup)).await;
        let mut live = live.ok().flatten().unwrap_or_default().into_iter();
        let freshen = |device: &mut Facts| {
            let Some((status, unverified)) = live.next().flatten() else { return false };
            device.status = status;
            unverified
        };
        devices.iter_mut().map(freshen).collect()
    }

    /// Returns once the shard has had a turn. False if it has stopped.
    pub async fn responds(&self) -> bool {
        self.with_presence(|_| ()).await.is_some()
    }

    /// Runs between the shard's inputs, and must decide nothing. `None` if the shard has stopped.
    pub(crate) async fn with_presence<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Presence) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, replied) = oneshot::channel();
        self.lookups.send(Box::new(move |presence| drop(reply.send(look(presence))))).await.ok()?;
        replied.await.ok()
    }

    /// True if the device is new.
    pub async fn register(
        &self,
        scope: Scope,
        id: DeviceId,
        edit: Edit,
    ) -> Result<bool, CommandError> {
        let is_new = self
            .command(move |shard, now| shard.presence.register(now, &scope, &id, &edit))
            .await?;
        self.shared.health.signs().registry_changed |= !is_new;
        Ok(is_new)
    }

    pub async fn register_all(
        &self,
        scope: Scope,
        edits: Vec<(DeviceId, Edit)>,
        dry_run: bool,
    ) -> Result<Vec<Result<Effect, Refusal>>, CommandError> {
        let register = move |shard: &mut Shard, now| {
            Ok(shard.presence.register_all(now, &scope, edits, dry_run))
        };
        let effects = self.command_within(IMPORT_TIMEOUT, register).await?;
        self.shared.health.signs().registry_changed |= !dry_run;
        Ok(effects)
    }

    pub async fn remove_removed_sensors(
        &self,
        scope: Scope,
        id: DeviceId,
    ) -> Result<Vec<DeviceId>, CommandError> {
        self.command(move |shard, _| shard.presence.remove_removed_sensors(&scope, &id)).await
    }

    pub async fn remove(&self, scope: Scope, id: DeviceId) -> Result<(), CommandError> {
        self.command(move |shard, _| shard.presence.remove(&scope, &id)).await
    }

    pub async fn mark_offline(&self, scope: Scope, id: DeviceId) -> Result<(), CommandError> {
        self.command(move |shard, now| shard.presence.mark_offline(now, &scope, &id)).await
    }

    pub async fn heartbeat(
        &self,
        scope: Scope,
        id: DeviceId,
        payload: Bytes,
    ) -> Result<(), CommandError> {
        self.command(move |shard, now| {
            if !scope.admits(shard.presence.tenant_of(&id)) {
                return Err(Refusal::NotFound);
            }
            match shard.receive_heartbeat(now, &id, &payload) {
                None => Ok(()),
                Some(Ignored::DeviceLimit) => {
                    Err(Refusal::DeviceLimit(shard.presence.settings().max_devices))
                }
                Some(_) => Err(Refusal::NotFound),
            }
        })
        .await
    }

    async fn command<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Shard, Stamp) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, CommandError> {
        self.command_within(COMMAND_TIMEOUT, act).await
    }

    /// Returns once the effect is committed, so that the next query shows it.
    async fn command_within<T: Send + 'static>(
        &self,
        patience: Duration,
        act: impl FnOnce(&mut Shard, Stamp) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, CommandError> {
        let (reply, replied) = oneshot::channel();
        let command = Input::Command(Box::new(move |shard, now| {
            let outcome = act(shard, now);
            Box::new(move || drop(reply.send(outcome)))
        }));
        self.inputs.try_send(command).map_err(|_| CommandError::Busy)?;
        match tokio::time::timeout(patience, replied).await {
            Ok(Ok(outcome)) => Ok(outcome?),
            _ => Err(CommandError::NotStored),
        }
    }
}

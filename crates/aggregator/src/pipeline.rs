//! Feeds the shard its inputs in order, and commits its work behind it.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use stillup_mqtt::Message;
use stillup_presence::{Presence, Probe};
use stillup_protocol::{Channel, Stamp, to_json};
use stillup_store::{Batch, StoreError};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{Outgoing, Shard, Shared, Work};

/// The pause after a commit that nobody waits for, in which the next one grows.
const GATHER: Duration = Duration::from_millis(25);
/// Commands that may wait for one commit.
const MAX_ANSWERS: usize = 100_000;
const RETRY: Duration = Duration::from_secs(1);
/// Failed commits after which a stopping aggregator gives up.
const TRIES_WHEN_STOPPING: u32 = 3;

pub(crate) enum Input {
    /// Messages as they arrived, and then the probe, if one came behind them.
    Traffic {
        at: Stamp,
        messages: Vec<Message>,
        probe: Option<Probe>,
    },
    ConnectionLost,
    Command(Command),
}

/// Acts on the shard, and returns its answer, to be given once the effect is committed.
pub(crate) type Command = Box<dyn FnOnce(&mut Shard, Stamp) -> Answer + Send>;
pub(crate) type Answer = Box<dyn FnOnce() + Send>;
pub(crate) type Lookup = Box<dyn FnOnce(&mut Presence) + Send>;

pub(crate) struct Writer {
    pub shared: Arc<Shared>,
    pub acks: mpsc::Sender<Vec<Outgoing>>,
    pub configs: mpsc::Sender<Vec<Outgoing>>,

    pub stop: CancellationToken,
}

pub(crate) async fn run(
    mut shard: Shard,
    mut inputs: mpsc::Receiver<Input>,
    mut lookups: mpsc::Receiver<Lookup>,
    writer: Writer,
) -> Result<(), StoreError> {
    let (shared, stop) = (writer.shared.clone(), writer.stop.clone());
    let (to_writer, work_queue) = mpsc::channel(1);
    let writer = tokio::spawn(writer.run(work_queue));
    let mut answers = Vec::new();
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled(), if !inputs.is_closed() => inputs.close(),
            slot = to_writer.reserve(), if shard.has_work() || !answers.is_empty() => match slot {
                Ok(slot) => slot.send((shard.take_work(), take(&mut answers))),
                Err(_) => break,
            },
            Some(lookup) = lookups.recv() => lookup(&mut shard.presence),
            input = inputs.recv(), if !shard.is_full() && answers.len() < MAX_ANSWERS => match input {
                Some(input) => answers.extend(apply(&mut shard, &shared, input)),
                None => break,
            },
        }
    }
    // If the writer is gone, its result says why.
    let _ = to_writer.send((shard.take_final_work(), answers)).await;
    drop(to_writer);
    writer.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

fn apply(shard: &mut Shard, shared: &Shared, input: Input) -> Option<Answer> {
    match input {
        Input::Traffic { at, messages, probe } => {
            messages.iter().for_each(|message| drop(shard.receive(at, message)));
            let probe = probe?;
            shard.presence.probe_returned(at, probe);
            shared.health.signs().lag = shared.clock.now().moment - probe.sent;
        }
        Input::ConnectionLost => shard.presence.connection_lost(),
        Input::Command(command) => return Some(command(shard, shared.clock.now())),
    }
    let mut signs = shared.health.signs();
    (signs.listening_until, signs.in_grace) =
        (shard.presence.listening_until(), shard.presence.is_in_grace());
    signs.waiting_transitions = shard.presence.pending_transitions();
    None
}

impl Writer {
    async fn run(self, mut queue: mpsc::Receiver<(Work, Vec<Answer>)>) -> Result<(), StoreError> {
        while let Some((Work { batch, acks }, answers)) = queue.recv().await {
            let gather = batch.is_some() && answers.is_empty();
            let only_publish = !self.shared.readings.store;
            if let Some(batch) = batch.map(|batch| Arc::new(Batch { only_publish, ..batch })) {
                if self.shared.has_views {
                    self.shared.updates.stage(&batch.changes);
                }
                let began = self.shared.clock.now().moment;
                self.shared.health.signs().committing_since = Some(began);
                self.commit(&batch).await?;
                self.shared.health.signs().committing_since = None;
                let now = self.shared.clock.now().moment;
                self.shared.metrics.commit_time.observe(now - began);
                self.shared.metrics.committed(&batch.changes, now);
                self.announce(&batch);
            }
            if !acks.is_empty() {
                // A lost acknowledgement only makes the gateway send again.
                let _ = self.acks.try_send(acks);
            }
            answers.into_iter().for_each(|answer| answer());
            if gather {
                tokio::time::sleep(GATHER).await;
            }
        }
        Ok(())
    }

    /// Tries until it works: nothing that was decided is dropped.
    async fn commit(&self, batch: &Arc<Batch>) -> Result<(), StoreError> {
        let mut tries_when_stopping = 0;
        loop {
            let outcome = self.shared.store.commit(batch.clone()).await;
            let problem = outcome.as_ref().err().map(ToString::to_string);
            let before = std::mem::replace(&mut self.shared.health.signs().store_error, problem);
            let Err(error) = outcome else {
                before.inspect(|_| tracing::info!("storing again"));
                return Ok(());
            };
            if before.is_none() {
                tracing::error!("cannot store, and will keep trying: {error}");
            }
            tries_when_stopping += u32::from(self.stop.is_cancelled());
            if tries_when_stopping >= TRIES_WHEN_STOPPING {
                return Err(error);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn announce(&self, batch: &Batch) {
        let changes = &batch.changes;
        self.shared.updates.release();
        if !batch.readings.is_empty() && self.shared.readings.publishes() {
            self.shared.readings_grew.notify_one();
        }
        if !changes.transitions.is_empty() {
            self.shared.feed_grew.send_replace(());
        }
        let is_shown =
            changes.transitions.len() + changes.devices.len() + changes.removed.len() > 0;
        self.shared.changed.send_if_modified(|()| is_shown);
        self.shared.health.signs().registry_changed |= !changes.removed.is_empty();
        for spell in &changes.spells {
            tracing::info!("listening again, after {} unobserved", spell.to - spell.from);
        }
        for id in &changes.duplicates {
            tracing::warn!(
                "duplicate identity: connections of {id} keep displacing each other; if two \
                 devices have this id, give one of them another"
            );
        }
        let configs = changes.configs.iter().map(|(id, config)| Outgoing {
            topic: self.shared.topics.device(id, Channel::Config),
            payload: config.as_ref().map(to_json).unwrap_or_default(),
        });
        if configs.len() > 0 && self.configs.try_send(configs.collect()).is_err() {
            self.shared.health.signs().configs_missed = true;
        }
    }
}

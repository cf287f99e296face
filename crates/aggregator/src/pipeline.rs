//! Feeds the shard its inputs in order, and commits its work behind it.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use stillup_protocol::Stamp;
use stillup_store::{Batch, StoreError};
use tokio::sync::mpsc;

use crate::announcer::config_message;
use crate::intake::Heard;
use crate::views::{Lookup, Updates};
use crate::writer::{Committed, Writer};
use crate::{Outgoing, Shard, Shared, Work, joined};

/// The pause after a commit that nobody waits for, in which the next one grows.
const GATHER: Duration = Duration::from_millis(25);
/// Commands that may wait for one commit.
const MAX_ANSWERS: usize = 100_000;

pub(crate) enum Input {
    Heard(Heard),
    Act(Act),
}

/// Acts on the shard, and returns any answer, to be given once the effect is committed.
type Act = Box<dyn FnOnce(&mut Shard, Stamp) -> Option<Answer> + Send>;
pub(crate) type Answer = Box<dyn FnOnce() + Send>;

pub(crate) struct Committer {
    pub writer: Writer,
    pub updates: Arc<Updates>,
    pub configs: mpsc::Sender<Vec<Outgoing>>,
}

impl From<Heard> for Input {
    fn from(heard: Heard) -> Self {
        Self::Heard(heard)
    }
}

pub(crate) async fn run(
    mut shard: Shard,
    mut inputs: mpsc::Receiver<Input>,
    mut lookups: mpsc::Receiver<Lookup>,
    committer: Committer,
) -> Result<(), StoreError> {
    let (shared, stop) = (committer.writer.shared.clone(), committer.writer.stop.clone());
    let (to_writer, work_queue) = mpsc::channel(1);
    let mut writer = tokio::spawn(committer.run(work_queue));
    let mut answers = Vec::new();
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled(), if !inputs.is_closed() => inputs.close(),
            slot = to_writer.reserve(), if shard.has_work() || !answers.is_empty() => match slot {
                Ok(slot) => slot.send((shard.take_work(), take(&mut answers))),
                Err(_) => break,
            },
            Some(Lookup { look, .. }) = lookups.recv() => look(&mut shard.presence),
            input = inputs.recv(), if !shard.is_full() && answers.len() < MAX_ANSWERS => match input {
                Some(input) => answers.extend(apply(&mut shard, &shared, input)),
                None => break,
            },
        }
    }
    // If the writer is gone, its result says why.
    let _ = to_writer.send((shard.take_final_work(), answers)).await;
    drop(to_writer);
    joined(&mut writer).await
}

fn apply(shard: &mut Shard, shared: &Shared, input: Input) -> Option<Answer> {
    match input {
        Input::Heard(Heard::Traffic { at, messages, probe }) => {
            shared.brief(shard);
            messages.iter().for_each(|message| drop(shard.receive(at, message)));
            let probe = probe?;
            shard.presence.probe_returned(at, probe);
            shared.health.signs().lag = shared.clock.now().moment - probe.sent;
        }
        Input::Heard(Heard::ConnectionLost | Heard::Left) => shard.presence.connection_lost(),
        Input::Act(act) => return act(shard, shared.clock.now()),
    }
    let mut signs = shared.health.signs();
    (signs.listening_until, signs.in_grace) =
        (shard.presence.listening_until(), shard.presence.is_in_grace());
    signs.census = shard.presence.census();
    signs.waiting_transitions = shard.presence.pending_transitions();
    None
}

impl Committer {
    async fn run(self, mut queue: mpsc::Receiver<(Work, Vec<Answer>)>) -> Result<(), StoreError> {
        while let Some((Work { batch, acks }, answers)) = queue.recv().await {
            let gather = batch.is_some() && answers.is_empty();
            let is_whole = match batch {
                Some(batch) => self.commit(self.writer.seal(batch)).await?,
                None => true,
            };
            if is_whole {
                self.writer.acknowledge(acks);
            }
            answers.into_iter().for_each(|answer| answer());
            if gather {
                tokio::time::sleep(GATHER).await;
            }
        }
        Ok(())
    }

    /// False if its records had to be left out.
    async fn commit(&self, batch: Arc<Batch>) -> Result<bool, StoreError> {
        let (shared, changes) = (&self.writer.shared, &batch.changes);
        if shared.has_views {
            self.updates.stage(changes);
        }
        let commit = |batches: Vec<Arc<Batch>>| shared.store.commit(batches[0].clone());
        let Committed { is_whole, .. } = self.writer.commit(vec![batch.clone()], commit).await?;
        self.updates.release();
        self.writer.announce(&batch);
        for spell in &changes.spells {
            tracing::info!("listening again, after {} unobserved", spell.to - spell.from);
        }
        let configs =
            changes.configs.iter().map(|(id, it)| config_message(shared, id, it.as_ref()));
        if configs.len() > 0 && self.configs.try_send(configs.collect()).is_err() {
            shared.health.signs().configs_missed = true;
        }
        Ok(is_whole)
    }
}

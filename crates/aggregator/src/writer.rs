//! Commits shards' work, and tells those who wait for it.

use std::sync::Arc;
use std::time::Duration;

use stillup_store::{Batch, StoreError};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{Outgoing, Reject, Shared};

const RETRY: Duration = Duration::from_secs(1);
/// Failed commits after which a stopping aggregator gives up.
const TRIES_WHEN_STOPPING: u32 = 3;

pub(crate) struct Writer {
    pub shared: Arc<Shared>,
    pub acks: mpsc::Sender<Vec<Outgoing>>,
    pub stop: CancellationToken,
}

pub(crate) struct Committed<T> {
    pub outcome: T,
    /// If not, its records were left out and must not be acknowledged.
    pub is_whole: bool,
}

impl Writer {
    pub fn seal(&self, batch: Batch) -> Arc<Batch> {
        Arc::new(Batch { only_publish: !self.shared.readings.store, ..batch })
    }

    /// Tries until it works: nothing that was decided is dropped. Only records are, where they are
    /// what keeps verdicts off a full disk.
    pub async fn commit<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        batches: Vec<Arc<Batch>>,
        attempt: impl Fn(Vec<Arc<Batch>>) -> F,
    ) -> Result<Committed<T>, StoreError> {
        let has_records = batches.iter().any(|batch| batch.has_records());
        let whole_or_lean = || async {
            match attempt(batches.clone()).await {
                Err(error) if has_records && error.is_disk_full() => {
                    let lean = batches.iter().map(|batch| batch.without_records().into());
                    let outcome = attempt(lean.collect()).await?;
                    let records =
                        batches.iter().map(|it| it.readings.len() + it.observations.len());
                    self.shared.metrics.reject(Reject::NoRoom, records.sum());
                    Ok(Committed { outcome, is_whole: false })
                }
                outcome => Ok(Committed { outcome: outcome?, is_whole: true }),
            }
        };
        let committed = self.retry(whole_or_lean).await?;
        if has_records {
            // The task that measures tells of a failure.
            let _ = tokio::time::timeout(RETRY, self.shared.measure_room()).await;
        }
        Ok(committed)
    }

    async fn retry<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        let Shared { clock, health, metrics, .. } = &*self.shared;
        let (began, mut tries_when_stopping) = (clock.now().moment, 0);
        health.signs().committing_since = Some(began);
        loop {
            let outcome = attempt().await;
            let problem = outcome.as_ref().err().map(ToString::to_string);
            let before = std::mem::replace(&mut health.signs().store_error, problem);
            match outcome {
                Ok(done) => {
                    before.inspect(|_| tracing::info!("storing again"));
                    health.signs().committing_since = None;
                    metrics.commit_time.observe(clock.now().moment - began);
                    return Ok(done);
                }
                Err(error) => {
                    if before.is_none() {
                        tracing::error!("cannot store, and will keep trying: {error}");
                    }
                    tries_when_stopping += u32::from(self.stop.is_cancelled());
                    if tries_when_stopping >= TRIES_WHEN_STOPPING {
                        return Err(error);
                    }
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    pub fn announce(&self, batch: &Batch) {
        let changes = &batch.changes;
        self.shared.metrics.committed(changes, self.shared.clock.now().moment);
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
        for id in &changes.duplicates {
            tracing::warn!(
                "duplicate identity: connections of {id} keep displacing each other; if two \
                 devices have this id, give one of them another"
            );
        }
    }

    /// A lost acknowledgement only makes the gateway send again.
    pub fn acknowledge(&self, acks: Vec<Outgoing>) {
        if !acks.is_empty() {
            let _ = self.acks.try_send(acks);
        }
    }
}

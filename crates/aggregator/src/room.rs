//! Measures the room that is left for readings, and makes more by deleting the oldest.

use std::sync::Arc;

use stillup_protocol::Span;
use stillup_store::{Store, StoreError};

use crate::{Duty, Shared, Task};

const INTERVAL: Span = Span::secs(2);
const STEP: usize = 2000;
const LONGEST_TURN: Span = Span::minutes(2);

impl Shared {
    /// After each commit of records, and now and then, because others use the disk too.
    pub(crate) async fn measure_room(&self) -> Result<(), StoreError> {
        let space = self.store.space().await?;
        let (now, max_size) = (self.clock.now().moment, self.readings.max_size.map(|it| it.0));
        let mut signs = self.health.signs();
        let warning = signs.room_warning();
        signs.budget.update(now, &space, max_size);
        if signs.budget.bytes_to_free > 0 {
            self.room_ran_short.notify_one();
        }
        match signs.room_warning() {
            Some(new) if warning.as_ref() != Some(&new) => tracing::warn!("{new}"),
            None if warning.is_some() => tracing::info!("there is room for readings again"),
            _ => {}
        }
        Ok(())
    }
}

/// On every node.
pub(crate) async fn measure(shared: Arc<Shared>) {
    let task = shared.supervise("measuring the room for readings", Duty::Other);
    loop {
        task.expect_within(LONGEST_TURN);
        let measured = task.run(shared.measure_room()).await;
        task.set_failure(measured.and_then(Result::err).map(|error| error.to_string()));
        tokio::time::sleep(INTERVAL.duration()).await;
    }
}

/// On the leader.
pub(crate) async fn make(shared: Arc<Shared>, store: Arc<dyn Store>) {
    let task = shared.supervise("making room for readings", Duty::Other);
    loop {
        task.expect_within(LONGEST_TURN);
        let _ = tokio::time::timeout(INTERVAL.duration(), shared.room_ran_short.notified()).await;
        let made = task.run(delete_oldest(&task, &shared, &*store)).await;
        task.set_failure(made.and_then(Result::err).map(|error| error.to_string()));
    }
}

async fn delete_oldest(task: &Task, shared: &Shared, store: &dyn Store) -> Result<(), StoreError> {
    loop {
        task.expect_within(LONGEST_TURN);
        let bytes = shared.health.signs().budget.bytes_to_free;
        let deleted = if bytes == 0 { 0 } else { store.make_room(bytes, STEP).await? };
        if deleted == 0 {
            return Ok(());
        }
        shared.metrics.pruned_early.fetch_add(deleted as u64, std::sync::atomic::Ordering::Relaxed);
        shared.measure_room().await?;
    }
}

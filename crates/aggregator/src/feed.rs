use std::sync::Arc;

use stillup_presence::Scope;
use stillup_store::{FeedEntry, StoreError};
use tokio::sync::watch;

use crate::Shared;

const PAGE: usize = 500;

/// Follows committed transitions. It reads the store, so a slow follower holds nobody up.
pub struct Feed {
    shared: Arc<Shared>,
    scope: Scope,
    after: i64,
    grew: watch::Receiver<()>,
    caught_up: bool,
}

impl Feed {
    pub(crate) fn new(shared: Arc<Shared>, scope: Scope, after: i64) -> Self {
        Self { grew: shared.feed_grew.subscribe(), shared, scope, after, caught_up: false }
    }

    /// Waits for at least one transition. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<FeedEntry>, StoreError> {
        loop {
            // The sender is in `shared`, so it cannot have gone.
            if self.caught_up && self.grew.changed().await.is_ok() {
                self.caught_up = false;
            }
            let entries = self.ready().await?;
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
    }

    /// The next transitions, if there are any now.
    pub(crate) async fn ready(&mut self) -> Result<Vec<FeedEntry>, StoreError> {
        let entries = self.shared.store.feed(&self.scope, self.after, PAGE).await?;
        self.after = entries.last().map_or(self.after, |last| last.id);
        self.caught_up = entries.len() < PAGE;
        Ok(entries)
    }
}

//! Publishes transitions, configs and readings, on a connection apart, so that a burst delays no probe.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use stillup_mqtt::Delivery;
use stillup_presence::Scope;
use stillup_protocol::{Channel, DeviceConfig, DeviceId, Span, to_json};
use stillup_store::{FeedPage, Store, StoreError};
use tokio::sync::mpsc;

use crate::intake::{KEEP_ALIVE_SECS, RETRY, every};
use crate::publisher::{Publisher, WINDOW};
use crate::{Duty, Feed, Outgoing, Shared, Task};

/// How long a stopping aggregator goes on publishing. The rest follows after the next start.
pub(crate) const DRAIN: Duration = Duration::from_secs(3);
pub(crate) const FOLLOWER: &str = "mqtt";
/// In a burst the cursor is saved once in this many, because each save waits behind a commit.
const SAVE_EVERY: i64 = 10_000;
const LONGEST_TURN: Span = Span::minutes(3);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Mqtt(#[from] stillup_mqtt::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

struct Announcer {
    shared: Arc<Shared>,
    store: Arc<dyn Store>,
    publisher: Publisher,
    saved: i64,
    /// The last reading that was published, and the last that the store was told of.
    published: (i64, i64),
}

/// An empty one withdraws what was retained.
pub(crate) fn config_message(
    shared: &Shared,
    id: &DeviceId,
    config: Option<&DeviceConfig>,
) -> Outgoing {
    let payload = config.map(to_json).unwrap_or_default();
    Outgoing { topic: shared.topics.device(id, Channel::Config), payload }
}

/// Ends once `configs` is closed and the feed is published.
pub(crate) async fn run(
    shared: Arc<Shared>,
    store: Arc<dyn Store>,
    mut configs: mpsc::Receiver<Vec<Outgoing>>,
) {
    let task = shared.supervise("publishing to the broker", Duty::Other);
    let mut last_problem = String::new();
    loop {
        task.expect_within(LONGEST_TURN);
        let error = match task.run(announce(&task, &shared, store.clone(), &mut configs)).await {
            Some(Ok(())) => return,
            Some(Err(error)) => error,
            None => continue,
        };
        if configs.is_closed() {
            return;
        }
        tokio::time::sleep(RETRY).await;
        // The intake already tells of a broker that is down.
        let problem =
            if shared.health.signs().subscribed { error.to_string() } else { String::new() };
        if !problem.is_empty() && problem == last_problem {
            tracing::warn!("cannot publish events: {problem}");
            task.set_failure(Some(problem.clone()));
            tokio::time::sleep(RETRY * 20).await;
        }
        last_problem = problem;
    }
}

async fn announce(
    task: &Task,
    shared: &Arc<Shared>,
    store: Arc<dyn Store>,
    configs: &mut mpsc::Receiver<Vec<Outgoing>>,
) -> Result<(), Error> {
    let publisher = Publisher::connect(shared.clone()).await?;
    let saved = store.cursor(FOLLOWER).await?;
    let mut announcer =
        Announcer { shared: shared.clone(), store, publisher, saved, published: (0, 0) };
    if shared.readings.publishes() {
        shared.readings_grew.notify_one();
    }
    announcer.publish_all_configs(configs).await?;
    let mut feed = Feed::new(shared.clone(), Scope::All, saved);
    let mut pings = every(Span::secs(KEEP_ALIVE_SECS.into()) / 2);
    loop {
        task.expect_within(LONGEST_TURN);
        tokio::select! {
            page = feed.next_page() => announcer.publish_events(&page?).await?,
            () = shared.readings_grew.notified() => if announcer.publish_readings().await? {
                shared.readings_grew.notify_one();
            },
            changed = configs.recv() => match changed {
                Some(changed) => announcer.publisher.publish(&changed, Delivery::Retained).await?,
                None => break,
            },
            incoming = announcer.publisher.connection.next() => drop(incoming?),
            _ = pings.tick() => announcer.publisher.connection.ping()?,
        }
        task.set_failure(None);
        if take(&mut shared.health.signs().configs_missed) {
            announcer.publish_all_configs(configs).await?;
        }
    }
    let mut may_be_more = true;
    while may_be_more {
        let page = feed.ready().await?;
        announcer.publish_events(&page).await?;
        may_be_more = page.is_full;
    }
    while shared.readings.publishes() && announcer.publish_readings().await? {}
    Ok(announcer.publisher.connection.close().await?)
}

impl Announcer {
    /// A restarted broker may have forgotten what was retained.
    async fn publish_all_configs(
        &mut self,
        queued: &mut mpsc::Receiver<Vec<Outgoing>>,
    ) -> Result<(), Error> {
        // The store is newer than anything queued, but no longer knows what was withdrawn.
        while let Ok(mut changed) = queued.try_recv() {
            changed.retain(|config| config.payload.is_empty());
            self.publisher.publish(&changed, Delivery::Retained).await?;
        }
        let mut after = String::new();
        while let page @ [.., (last, _)] = &*self.store.configs(take(&mut after), WINDOW).await? {
            after = last.to_string();
            let configs =
                page.iter().map(|(id, config)| config_message(&self.shared, id, Some(config)));
            self.publisher.publish(&configs.collect::<Vec<_>>(), Delivery::Retained).await?;
        }
        Ok(())
    }

    async fn publish_events(&mut self, page: &FeedPage) -> Result<(), Error> {
        let events = page.entries.iter().map(|entry| Outgoing {
            topic: self.shared.topics.events(&entry.transition.tenant, &entry.transition.device_id),
            payload: to_json(entry),
        });
        self.publisher.publish(&events.collect::<Vec<_>>(), Delivery::AtLeastOnce).await?;
        let unsaved = page.through - self.saved;
        if unsaved >= SAVE_EVERY || (unsaved > 0 && page.through == self.store.feed_end().await?) {
            self.store.save_cursor(FOLLOWER, page.through).await?;
            self.saved = page.through;
        }
        Ok(())
    }

    /// One page. True if there may be more.
    async fn publish_readings(&mut self) -> Result<bool, Error> {
        let readings = self.store.unpublished(self.published.0, WINDOW).await?;
        let messages = readings.iter().map(|reading| Outgoing {
            topic: self.shared.topics.readings(&reading.tenant, &reading.device_id),
            payload: to_json(reading),
        });
        self.publisher.publish(&messages.collect::<Vec<_>>(), Delivery::AtLeastOnce).await?;
        let ((sent, marked), more) = (&mut self.published, readings.len() == WINDOW);
        *sent = readings.last().map_or(*sent, |last| last.id);
        if *sent - *marked >= if more { SAVE_EVERY } else { 1 } {
            self.store.mark_published(*sent).await?;
            *marked = *sent;
        }
        Ok(more)
    }
}

//! Drives `presence`: intake → shard → store → feed → announcements.

mod announcer;
mod clock;
mod feed;
mod handle;
mod health;
mod incidents;
mod intake;
mod metrics;
mod pipeline;
mod publisher;
mod retention;
mod rules;
mod shard;
mod sources;
mod trial;
mod views;

use std::sync::Arc;

use stillup_mqtt::Broker;

use stillup_presence::{DeviceKey, MissingProfile, Presence, Scope, Settings};
use stillup_protocol::Topics;
use stillup_store::{Resume, Store, StoreError};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
pub use crate::feed::Feed;
pub use crate::handle::{CommandError, Handle};
pub use crate::health::Readiness;
pub use crate::metrics::{Histogram, Metrics, Reject};
pub use crate::retention::Retention;
pub use crate::rules::Rules;
pub use crate::shard::{Meaning, Outcome, Shard};
use crate::shard::{Outgoing, Work};
pub use crate::sources::{Source, SourceSection};
pub use crate::trial::{subscribe_beside, try_broker};
pub use crate::views::{Redis, RedisSection};

/// Batches of messages, and commands, that may wait for the shard.
const INPUT_QUEUE: usize = 1024;
const LOOKUP_QUEUE: usize = 1024;
/// Commits whose acknowledgements, or configs, may wait for the broker.
const OUTGOING_QUEUE: usize = 256;
const RESTORE_PAGE: usize = 2000;

#[derive(Clone)]
pub struct Options {
    pub broker: Broker,
    pub topics: Topics,
    /// By default one made from the store's id, so that two aggregators never displace each other.
    pub client_id: Option<String>,
    pub rules: Rules,
    pub readings: Readings,
    pub retention: Retention,
    pub redis: Option<Redis>,
}

/// What becomes of readings.
#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Readings {
    pub store: bool,
    /// By default, only if they are not stored.
    pub publish: Option<bool>,
}

impl Default for Readings {
    fn default() -> Self {
        Self { store: true, publish: None }
    }
}

impl Readings {
    pub fn publishes(self) -> bool {
        self.publish.unwrap_or(!self.store)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Profile(#[from] MissingProfile),
    #[error("cannot start the intake: {0}")]
    Intake(#[from] std::io::Error),
}

/// A running aggregator.
pub struct Aggregator {
    handle: Handle,
    stop: CancellationToken,
    pipeline: JoinHandle<Result<(), StoreError>>,
    announcer: JoinHandle<()>,
    views: Option<JoinHandle<()>>,
}

/// What the parts of one aggregator share.
pub(crate) struct Shared {
    store: Arc<dyn Store>,
    broker: Broker,
    topics: Topics,
    client_id: String,
    rules: watch::Sender<Arc<Rules>>,
    readings: Readings,
    readings_grew: Notify,
    clock: Clock,
    health: health::Health,
    metrics: Arc<Metrics>,
    /// Changes whenever the feed has grown.
    feed_grew: watch::Sender<()>,
    outbox_grew: watch::Sender<()>,
    changed: watch::Sender<()>,

    has_views: bool,
    updates: views::Updates,
}

impl Aggregator {
    /// Resumes from the store. It does not wait for the broker.
    pub async fn start(store: Arc<dyn Store>, options: Options) -> Result<Self, StartError> {
        let Options { broker, topics, client_id, rules, readings, retention, redis } = options;
        let (clock, resume, scan_interval) =
            (Clock::new(), store.resume().await?, rules.presence.scan_interval);
        let presence = restore(&store, rules.presence.clone(), &resume, &clock).await?;
        store.set_publishing(readings.publishes()).await?;
        let shared = Arc::new(Shared {
            client_id: client_id.unwrap_or_else(|| default_client_id(&resume.store_id)),
            rules: watch::Sender::new(rules.into()),
            readings,
            readings_grew: Notify::new(),
            store,
            broker,
            topics,
            clock,
            health: health::Health::default(),
            metrics: Arc::default(),
            feed_grew: watch::Sender::new(()),
            outbox_grew: watch::Sender::new(()),
            changed: watch::Sender::new(()),

            has_views: redis.is_some(),
            updates: views::Updates::default(),
        });
        shared.health.signs().redis_error =
            redis.as_ref().map(|redis| format!("building the views in Redis at {redis}"));
        let mut shard =
            Shard::new(presence, shared.topics.clone(), shared.metrics.clone(), resume.last_batch);

        shard.sources = shared.rules.borrow().sources.clone();

        let stop = CancellationToken::new();
        let (inputs, input_queue) = mpsc::channel(INPUT_QUEUE);
        let (lookups, lookup_queue) = mpsc::channel(LOOKUP_QUEUE);
        let (acks, ack_queue) = mpsc::channel(OUTGOING_QUEUE);
        let (configs, config_queue) = mpsc::channel(OUTGOING_QUEUE);
        let intake = intake::Intake::new(shared.clone(), scan_interval, inputs.clone(), ack_queue);
        intake.spawn(stop.clone())?;
        let writer = pipeline::Writer { shared: shared.clone(), acks, configs, stop: stop.clone() };
        let (requests, request_queue) = mpsc::channel(LOOKUP_QUEUE);
        let last_listened = resume.checkpoint.map(|checkpoint| checkpoint.wall);
        spawn_apart(incidents::run(shared.clone(), last_listened, request_queue, stop.clone()));
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(retention::run(shared.clone(), retention)),
        );
        let handle = Handle { shared: shared.clone(), inputs, lookups, requests };
        Ok(Self {
            pipeline: spawn_apart(pipeline::run(shard, input_queue, lookup_queue, writer)),
            announcer: tokio::spawn(announcer::run(shared, config_queue)),
            views: redis.map(|redis| tokio::spawn(views::run(handle.clone(), redis, stop.clone()))),
            handle,
            stop,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until `shutdown` completes, then commits and announces what has been heard.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<(), StoreError> {
        let ended = tokio::select! {
            ended = &mut self.pipeline => ended,
            () = shutdown => {
                self.stop.cancel();
                self.pipeline.await
            }
        };
        self.stop.cancel();
        if tokio::time::timeout(announcer::DRAIN, &mut self.announcer).await.is_err() {
            self.announcer.abort();
        }
        if let Some(views) = self.views {
            let _ = views.await;
        }
        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

pub fn default_client_id(store_id: &str) -> String {
    format!("stillup-{store_id}")
}

/// A shard that starts from what is stored, and whose work nobody commits.
pub async fn dry_shard(
    store: Option<Arc<dyn Store>>,
    topics: Topics,
    rules: &Rules,
) -> Result<Shard, StartError> {
    let (settings, clock) = (rules.presence.clone(), Clock::new());
    let presence = match store {
        Some(store) => restore(&store, settings, &store.resume().await?, &clock).await?,
        None => Presence::new(settings, clock.now(), None),
    };
    let mut shard = Shard::new(presence, topics, Arc::default(), 0);
    shard.sources = rules.sources.clone();
    Ok(shard)
}

/// On a thread of its own, so that a burst of its work keeps no request waiting.
fn spawn_apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(work))
}

async fn restore(
    store: &Arc<dyn Store>,
    settings: Settings,
    resume: &Resume,
    clock: &Clock,
) -> Result<Presence, StartError> {
    let mut presence = Presence::new(settings, clock.now(), resume.checkpoint);
    presence.reserve(store.counts(&Scope::All).await?.total() as usize);
    let (store, (pages, mut read)) = (store.clone(), mpsc::channel(1));
    // The next page is read while this one is taken in.
    let reader = tokio::spawn(async move {
        let mut after = DeviceKey(0);
        loop {
            let page = store.devices_after(after, RESTORE_PAGE).await?;
            let Some(last) = page.last() else { return Ok::<_, StoreError>(()) };
            after = last.key;
            if pages.send(page).await.is_err() {
                return Ok(());
            }
        }
    });
    while let Some(page) = read.recv().await {
        let now = clock.now();
        page.into_iter().try_for_each(|facts| presence.restore(now, facts))?;
    }
    reader.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    Ok(presence)
}

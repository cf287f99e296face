//! Keeps views of the facts in Redis. Whatever goes wrong, the one cure is to build them afresh.

mod audit;
mod keys;
mod settings;
mod updates;

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use stillup_presence::{DeviceKey, Outlook, Presence};
use stillup_protocol::Timestamp;
use stillup_store::StoreError;
use tokio_util::sync::CancellationToken;

use self::audit::Audit;
use self::keys::Keys;
pub use self::settings::{Redis, RedisSection};
use self::updates::Update;
pub(crate) use self::updates::Updates;
use crate::Handle;

/// Devices in one call, which keeps Redis from its other clients for a few milliseconds.
const PAGE: usize = 1000;
/// How long heartbeats are left to gather.
const TICK: Duration = Duration::from_millis(500);

const SETTLED: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const FAREWELL: Duration = Duration::from_secs(1);

/// Why the views must be built afresh.
#[derive(Debug, thiserror::Error)]
enum Break {
    #[error(transparent)]
    Redis(#[from] redis::RedisError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("it was flushed or restored, or another aggregator uses the same redis.key_prefix")]
    Lost,
    #[error("{0} entries differed from the database")]
    Drift(u64),
    #[error("it could not keep up")]
    Behind,
    #[error("the aggregator is stopping")]
    Stopping,
}

impl Redis {
    /// Writes as the aggregator does, under keys of its own, which it then removes.
    pub async fn try_out(&self) -> Result<(), String> {
        let mut trial = self.clone();
        trial.key_prefix += ":check";
        let write = async {
            let mut keys = Keys::begin(&trial).await?;
            let update = Update::sample();
            let outlook = Outlook {
                id: update.id.clone(),
                last_seen: Some(Timestamp(1)),
                deadline: Some(Timestamp(2)),
            };
            keys.write_statuses(std::slice::from_ref(&update)).await?;
            keys.write_outlooks(&[outlook], Timestamp(1)).await?;
            keys.publish(Vec::new()).await?;
            keys.check(Some(Timestamp(1))).await?;
            Audit::default().remove_stray_sets(&mut keys.connection, &keys.live).await?;
            keys.write_statuses(&[Update { status: None, ..update }]).await?;
            Ok(redis::Cmd::del(["ledger", "fresh"].map(|key| keys.live.clone() + key).as_slice())
                .exec_async(&mut keys.connection)
                .await?)
        };
        write.await.map_err(|why| self.tell(&why))
    }

    fn tell(&self, why: &Break) -> String {
        match why {
            Break::Redis(error) => self.explain(error),
            other => format!("Redis at {self}: {other}"),
        }
    }
}

pub(crate) async fn run(handle: Handle, redis: Redis, stop: CancellationToken) {
    let shared = &handle.shared;
    let keep_trying = async {
        let mut pause = Duration::ZERO;
        loop {
            let started = Instant::now();
            let Err(why) = build_and_keep(&handle, &redis).await;
            // One mishap is mended at once, and a lasting one costs little.
            pause = if started.elapsed() > SETTLED {
                Duration::ZERO
            } else {
                (pause * 2).clamp(TICK / 2, LONGEST_PAUSE)
            };
            shared.updates.follow(false);
            handle.with_presence(Presence::stop_following_outlooks).await;
            if let Break::Drift(entries) = why {
                shared.metrics.redis_drift.fetch_add(entries, Ordering::Relaxed);
            }
            let problem = redis.tell(&why);
            if shared.health.signs().redis_error.replace(problem.clone()).as_ref() != Some(&problem)
            {
                tracing::warn!("{problem}; detection goes on, and the views will be rebuilt");
            }
            tokio::time::sleep(pause).await;
        }
    };
    stop.run_until_cancelled(keep_trying).await;
    let withdraw = async {
        let fresh = format!("{}:{{0}}:fresh", redis.key_prefix);
        redis::Cmd::del(fresh).exec_async(&mut redis.connect().await?).await
    };
    // Failing that, it expires.
    let _ = tokio::time::timeout(FAREWELL, withdraw).await;
}

async fn build_and_keep(handle: &Handle, redis: &Redis) -> Result<Infallible, Break> {
    let shared = &handle.shared;
    let mut keys = Keys::begin(redis).await?;
    shared.updates.follow(true);
    let mut after = DeviceKey(0);
    while let page @ [.., last] = &*shared.store.devices_after(after, PAGE).await? {
        after = last.key;
        keys.write_statuses(&page.iter().map(Update::of).collect::<Vec<_>>()).await?;
        write_statuses(handle, &mut keys).await?;
    }
    handle.with_presence(Presence::follow_outlooks).await.ok_or(Break::Stopping)?;
    while !catch_up(handle, &mut keys).await? {}
    keys.publish(shared.store.tenant_counts().await?.into_keys().collect()).await?;
    let readiness = handle.readiness();
    keys.check((readiness.listening && readiness.storing).then(|| shared.clock.now().wall)).await?;
    shared.metrics.redis_rebuilds.fetch_add(1, Ordering::Relaxed);
    shared.health.signs().redis_error = None;
    tracing::info!("the views in Redis at {redis} are whole");

    let (mut audit, mut audited, mut checked) = (Audit::default(), Instant::now(), None::<Instant>);
    loop {
        if !catch_up(handle, &mut keys).await? {
            continue;
        }
        if checked.is_none_or(|at| at.elapsed() >= TICK) {
            checked = Some(Instant::now());
            let readiness = handle.readiness();
            let is_kept_up = readiness.listening && readiness.storing;
            keys.check(is_kept_up.then(|| shared.clock.now().wall)).await?;
        }
        if audited.elapsed() >= audit.pause() {
            audit.step(handle, &mut keys).await?;
            audited = Instant::now();
        }
        let _ = tokio::time::timeout(TICK, shared.updates.released.notified()).await;
    }
}

/// Writes every status that waits, and a page of outlooks. True if that was the last.
async fn catch_up(handle: &Handle, keys: &mut Keys) -> Result<bool, Break> {
    write_statuses(handle, keys).await?;
    let outlooks =
        handle.with_presence(|it| it.take_outlooks(PAGE)).await.ok_or(Break::Stopping)?;
    if !outlooks.is_empty() {
        keys.write_outlooks(&outlooks, handle.shared.clock.now().wall).await?;
    }
    Ok(outlooks.len() < PAGE)
}

async fn write_statuses(handle: &Handle, keys: &mut Keys) -> Result<(), Break> {
    let updates = handle.shared.updates.take().ok_or(Break::Behind)?;
    for page in updates.chunks(PAGE) {
        keys.write_statuses(page).await?;
    }
    // A new device may have taken a removed one's id, and the removal its outlook.
    let removed: Vec<_> =
        updates.into_iter().filter(|it| it.status.is_none()).map(|it| it.id).collect();
    if !removed.is_empty() {
        handle.with_presence(move |it| removed.iter().for_each(|id| it.repeat_outlook(id))).await;
    }
    Ok(())
}

//! Keeps views of the facts in Redis. Whatever goes wrong, the one cure is to build them afresh.

mod audit;
mod keys;
mod updates;
mod viewed;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use stillup_presence::{DeviceKey, Outlook, Presence};
use stillup_protocol::Timestamp;
use stillup_store::StoreError;

use self::audit::Audit;
use self::keys::Keys;
use self::updates::Update;
pub(crate) use self::updates::Updates;
pub(crate) use self::viewed::{Lookup, Viewed};
use crate::redis::{Line, Redis};
use crate::{Duty, Shared};

/// Devices in one call, which keeps Redis from its other clients for a few milliseconds.
const PAGE: usize = 1000;
/// How long heartbeats are left to gather.
const TICK: Duration = Duration::from_millis(500);

/// A cluster has many shards, so each is audited this much more slowly.
const SHARDS_AUDITED_AS_ONE: u32 = 10;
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
    #[error("the task that keeps the views crashed")]
    Crashed,
    #[error("the aggregator is stopping")]
    Stopping,
}

/// While it lives, readiness tells of this shard's views.
struct Condition {
    shared: Arc<Shared>,
    shard: i16,
}

impl Condition {
    /// True if no shard's views had this problem yet.
    fn set(&self, problem: String) -> bool {
        let broken = &mut self.shared.health.signs().broken_views;
        let is_news = broken.values().all(|known| *known != problem);
        broken.insert(self.shard, problem);
        is_news
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        self.shared.health.signs().broken_views.remove(&self.shard);
    }
}

impl Redis {
    /// Writes as the aggregator does, under keys of its own, which it then removes.
    pub async fn try_out(&self) -> Result<(), String> {
        let mut trial = self.clone();
        trial.key_prefix += ":check";
        let write = async {
            let mut keys = Keys::begin(&trial, trial.connect().await?, None).await?;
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

/// Never ends. The views count as broken from this call on, until they are built.
pub(crate) fn keep(viewed: Viewed, line: Line) -> impl Future<Output = ()> {
    let condition = Condition { shared: viewed.shared.clone(), shard: viewed.shard() };
    condition.set(format!("building the views in Redis at {}", line.redis()));
    async move {
        // A stall shows by itself, because `fresh` expires.
        let task = viewed.shared.supervise("keeping the views", Duty::Other);
        let mut pause = Duration::ZERO;
        loop {
            let started = Instant::now();
            let Err(why) =
                task.run(build_and_keep(&viewed, &line)).await.unwrap_or(Err(Break::Crashed));
            // One mishap is mended at once, and a lasting one costs little.
            pause = if started.elapsed() > SETTLED {
                Duration::ZERO
            } else {
                (pause * 2).clamp(TICK / 2, LONGEST_PAUSE)
            };
            viewed.updates.follow(false);
            viewed.with_presence(Presence::stop_following_outlooks).await;
            match why {
                Break::Drift(entries) => {
                    viewed.shared.metrics.redis_drift.fetch_add(entries, Ordering::Relaxed);
                }
                Break::Redis(_) => line.note_failure(),
                _ => {}
            }
            let problem = line.redis().tell(&why);
            if condition.set(problem.clone()) {
                let detection = if viewed.lease.is_some() { "" } else { "detection goes on, and " };
                tracing::warn!("{problem}; {detection}the views will be rebuilt");
            }
            tokio::time::sleep(pause).await;
        }
    }
}

/// For one machine that stops. If it fails, `fresh` expires.
pub(crate) async fn withdraw(line: &Line) {
    let withdraw = redis::Cmd::del(line.redis().shard_prefix(0) + "fresh");
    let _ = tokio::time::timeout(FAREWELL, line.query::<()>(&withdraw)).await;
}

async fn build_and_keep(viewed: &Viewed, line: &Line) -> Result<Infallible, Break> {
    let (shared, redis) = (&viewed.shared, line.redis());
    let mut keys = Keys::begin(redis, line.link().await?, viewed.lease).await?;
    viewed.updates.follow(true);
    let mut after = DeviceKey(0);
    while let page @ [.., last] = &*viewed.store.devices_after(after, PAGE).await? {
        after = last.key;
        keys.write_statuses(&page.iter().map(Update::of).collect::<Vec<_>>()).await?;
        write_statuses(viewed, &mut keys).await?;
    }
    viewed.with_presence(Presence::follow_outlooks).await.ok_or(Break::Stopping)?;
    while !catch_up(viewed, &mut keys).await? {}
    keys.publish(viewed.store.tenant_counts().await?.into_keys().collect()).await?;
    keys.check(kept_up_at(shared)).await?;
    shared.metrics.redis_rebuilds.fetch_add(1, Ordering::Relaxed);
    shared.health.signs().broken_views.remove(&viewed.shard());
    if shared.health.signs().broken_views.is_empty() {
        tracing::info!("the views in Redis at {redis} are whole");
    }

    let (mut audit, mut audited, mut checked) = (Audit::default(), Instant::now(), None::<Instant>);
    loop {
        if !catch_up(viewed, &mut keys).await? {
            continue;
        }
        if checked.is_none_or(|at| at.elapsed() >= TICK) {
            checked = Some(Instant::now());
            keys.check(kept_up_at(shared)).await?;
        }
        if audited.elapsed()
            >= audit.pause() * if viewed.lease.is_some() { SHARDS_AUDITED_AS_ONE } else { 1 }
        {
            audit.step(viewed, &mut keys).await?;
            audited = Instant::now();
        }
        let _ = tokio::time::timeout(TICK, viewed.updates.released.notified()).await;
    }
}

/// The time, if verdicts are being given and stored.
fn kept_up_at(shared: &Shared) -> Option<Timestamp> {
    let now = shared.clock.now();
    let readiness = shared.health.readiness(now.moment);
    (readiness.listening && readiness.storing).then_some(now.wall)
}

/// Writes every status that waits, and a page of outlooks. True if that was the last.
async fn catch_up(viewed: &Viewed, keys: &mut Keys) -> Result<bool, Break> {
    write_statuses(viewed, keys).await?;
    let outlooks =
        viewed.with_presence(|it| it.take_outlooks(PAGE)).await.ok_or(Break::Stopping)?;
    if !outlooks.is_empty() {
        keys.write_outlooks(&outlooks, viewed.shared.clock.now().wall).await?;
    }
    Ok(outlooks.len() < PAGE)
}

async fn write_statuses(viewed: &Viewed, keys: &mut Keys) -> Result<(), Break> {
    let updates = viewed.updates.take().ok_or(Break::Behind)?;
    for page in updates.chunks(PAGE) {
        keys.write_statuses(page).await?;
    }
    // A new device may have taken a removed one's id, and the removal its outlook.
    let removed: Vec<_> =
        updates.into_iter().filter(|it| it.status.is_none()).map(|it| it.id).collect();
    if !removed.is_empty() {
        viewed.with_presence(move |it| removed.iter().for_each(|id| it.repeat_outlook(id))).await;
    }
    Ok(())
}

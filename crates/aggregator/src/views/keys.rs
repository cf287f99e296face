//! The keys in Redis, and the calls that write them.

use std::sync::LazyLock;

use redis::aio::MultiplexedConnection;
use redis::{Script, ToRedisArgs};
use stillup_presence::Outlook;
use stillup_protocol::{Span, Timestamp};

use super::updates::Update;
use super::{Break, Redis};

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("write.lua")));
const FRESH_FOR: Span = Span::secs(3);

/// One generation of the views: built under `next:`, then published, then kept up.
pub(super) struct Keys {
    pub connection: MultiplexedConnection,
    /// What the names of the keys that readers use start with.
    pub live: String,
    base: String,
    ttl_prefix: Option<String>,
    generation: u64,
    writes: u64,
}

impl Keys {
    pub async fn begin(redis: &Redis) -> Result<Self, Break> {
        let live = format!("{}:{{0}}:", redis.key_prefix);
        let mut keys = Self {
            connection: redis.connect().await?,
            base: format!("{live}next:"),
            ttl_prefix: redis.ttl_keys.then(|| format!("{}:last_seen:", redis.key_prefix)),
            generation: rand::random(),
            writes: 0,
            live: live.clone(),
        };
        keys.call("begin", live).await.map(|()| keys)
    }

    /// Replaces the live keys in one step. The sets of `tenants` go even if no ledger names them.
    pub async fn publish(&mut self, tenants: Vec<String>) -> Result<(), Break> {
        self.call("publish", (self.live.clone(), tenants)).await?;
        self.base.clone_from(&self.live);
        Ok(())
    }

    /// Holds each view's size against the ledger and, given the time, says that they are fresh.
    pub async fn check(&mut self, fresh_at: Option<Timestamp>) -> Result<(), Break> {
        self.call("check", fresh_at.map(|now| (now.0, FRESH_FOR.0))).await
    }

    pub async fn write_statuses(&mut self, updates: &[Update]) -> Result<(), Break> {
        let entries = updates.iter().map(|it| {
            (it.id.as_str(), it.key.0, it.version, it.json(), it.online_in().unwrap_or_default())
        });
        self.call("statuses", entries.collect::<Vec<_>>()).await?;
        let removed = updates.iter().filter(|it| it.status.is_none());
        self.write_ttl_keys(removed.map(|it| (it.id.as_str(), None))).await
    }

    pub async fn write_outlooks(
        &mut self,
        outlooks: &[Outlook],
        now: Timestamp,
    ) -> Result<(), Break> {
        let (mut seen, mut due, mut undue) = (Vec::new(), Vec::new(), Vec::new());
        for Outlook { id, last_seen, deadline } in outlooks {
            seen.extend(last_seen.map(|at| (id.as_str(), at.0)));
            match deadline {
                Some(at) => due.push((at.0, id.as_str())),
                None => undue.push(id.as_str()),
            }
        }
        self.call("outlooks", (2 * seen.len(), seen, 2 * due.len(), due, undue.len(), undue))
            .await?;
        let lives = outlooks.iter().map(|it| {
            let left = it.deadline.map(|at| at - now).filter(|left| *left > Span::ZERO);
            (it.id.as_str(), it.last_seen.zip(left))
        });
        self.write_ttl_keys(lives).await
    }

    async fn write_ttl_keys<'i>(
        &mut self,
        lives: impl Iterator<Item = (&'i str, Option<(Timestamp, Span)>)>,
    ) -> Result<(), Break> {
        let Some(prefix) = &self.ttl_prefix else { return Ok(()) };
        let mut pipeline = redis::pipe();
        for (id, life) in lives {
            let key = format!("{prefix}{id}");
            match life {
                Some((last_seen, left)) => {
                    pipeline.cmd("SET").arg((key, last_seen.0, "PX", left.0))
                }
                None => pipeline.del(key),
            };
        }
        if !pipeline.is_empty() {
            pipeline.exec_async(&mut self.connection).await?;
        }
        Ok(())
    }

    async fn call(&mut self, operation: &str, arguments: impl ToRedisArgs) -> Result<(), Break> {
        let marks = [0, 1].map(|ahead| format!("{:x}:{}", self.generation, self.writes + ahead));
        self.writes += 1;
        let mut call = WRITE.key(format!("{}ledger", self.base));
        call.arg((operation, &self.base, &marks, arguments));
        match call.invoke_async::<i64>(&mut self.connection).await? {
            0 => Ok(()),
            ..0 => Err(Break::Lost),
            drift => Err(Break::Drift(drift.unsigned_abs())),
        }
    }
}

use std::collections::BTreeSet;

use async_trait::async_trait;
use rusqlite::{Connection, params};
use stillup_presence::{Changes, Counts, DeviceKey, Scope};
use stillup_protocol::{Span, Timestamp};

use super::SqliteStore;
use super::read::{all, number};
use super::readings::{READINGS, reading};
use super::write::execute;
use crate::{LinkSample, OnlineCount, Period, RegionCounts, Result, StoredReading, TrendStore};

const MINUTE: i64 = 60_000;
/// A larger fleet is sampled less often, so that samples take at most about 100 MB a day.
const SAMPLES_A_MINUTE: i64 = 4000;
const KEPT: Span = Span::hours(7 * 24);
const CLASSES: &str =
    "classes JOIN class_counts USING (class) WHERE devices > 0 AND (?1 IS NULL OR tenant = ?1)";

/// After the statuses of the same commit.
pub(super) fn note(db: &Connection, changes: &Changes) -> rusqlite::Result<()> {
    note_online(db, changes)?;
    if changes.sightings.is_empty() && changes.statuses.is_empty() {
        return Ok(());
    }
    let stride = 1 + number(db, "SELECT sum(devices) FROM counts", [])? / SAMPLES_A_MINUTE;
    let statuses = changes.statuses.iter().filter(|(_, it)| it.rare.backlog > 0);
    let statuses = statuses.map(|(key, it)| (*key, it.last_seen, it.rssi, it.rare.backlog));
    let sightings = changes.sightings.iter().map(|it| (it.key, it.last_seen, it.rssi, it.backlog));
    let sql = "INSERT INTO link_samples VALUES (?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET backlog = excluded.backlog WHERE excluded.backlog > backlog";
    for (key, last_seen, rssi, backlog) in sightings.chain(statuses) {
        if let Some(at) = last_seen.filter(|_| rssi.is_some() || backlog > 0) {
            execute(db, sql, params![at.0 / MINUTE / stride * stride, key.0, rssi, backlog])?;
        }
    }
    Ok(())
}

fn note_online(db: &Connection, changes: &Changes) -> rusqlite::Result<()> {
    let mut tenants: BTreeSet<_> = changes.transitions.iter().map(|it| &*it.tenant).collect();
    // A device that is removed or moved leaves a tenant that the changes do not name.
    let may_have_left = !changes.removed.is_empty()
        || changes.devices.iter().any(|it| it.status.version > 1 || tenants.is_empty());
    let known: Vec<String> = match may_have_left {
        true => all(db, "SELECT DISTINCT tenant FROM counts", [], |mut row| row.get())?,
        false => Vec::new(),
    };
    tenants.extend(known.iter().map(String::as_str));
    let at = changes.transitions.last().map_or(changes.checkpoint.wall, |it| it.at);
    let sql = "INSERT INTO online_counts VALUES (?1, ?2, ?3, ?3)
               ON CONFLICT DO UPDATE SET last = ?3, least = min(least, ?3)";
    for tenant in tenants.first().map(|_| "").into_iter().chain(tenants) {
        let online = match tenant {
            "" => number(db, "SELECT sum(devices) FROM counts WHERE state = 'ONLINE'", [])?,
            _ => number(
                db,
                "SELECT devices FROM counts WHERE tenant = ? AND state = 'ONLINE'",
                [tenant],
            )?,
        };
        let latest = "SELECT last FROM online_counts WHERE tenant = ? ORDER BY minute DESC LIMIT 1";
        if online != number(db, latest, [tenant])? {
            execute(db, sql, params![tenant, at.0 / MINUTE, online])?;
        }
    }
    Ok(())
}

pub(super) fn prune(db: &Connection, now: Timestamp, step: usize) -> rusqlite::Result<usize> {
    let old = (now - KEPT).0 / MINUTE;
    let counts = "DELETE FROM online_counts WHERE (tenant, minute) IN (
        SELECT o.tenant, o.minute FROM (SELECT DISTINCT tenant FROM counts UNION SELECT '') t
        CROSS JOIN online_counts o ON o.tenant = t.tenant
            AND o.minute < (SELECT max(minute) FROM online_counts WHERE tenant = t.tenant AND minute < ?1)
        LIMIT ?2)";
    let samples = "DELETE FROM link_samples WHERE (minute, key) IN (SELECT minute, key FROM link_samples WHERE minute < ?1 LIMIT ?2)";
    [counts, samples].iter().map(|sql| db.prepare_cached(sql)?.execute([old, step as i64])).sum()
}

fn sample_readings(
    db: &Connection,
    key: DeviceKey,
    period: Period,
    count: usize,
) -> rusqlite::Result<Vec<StoredReading>> {
    let seek = |from: Timestamp, order| {
        let sql = format!(
            "{READINGS} WHERE key = ? AND kept AND at BETWEEN ? AND ? ORDER BY at {order} LIMIT 1"
        );
        Ok::<_, rusqlite::Error>(all(db, &sql, [key.0, from.0, period.to.0], reading)?.pop())
    };
    let (Some(first), Some(newest)) = (seek(period.from, "")?, seek(period.from, "DESC")?) else {
        return Ok(Vec::new());
    };
    let step = (newest.at - first.at) / count as i64 + Span::millis(1);
    let (mut sampled, mut next) = (Vec::new(), Some(first));
    while let Some(reading) = next.filter(|it| it.at < newest.at) {
        next = seek(reading.at + step, "")?;
        sampled.push(reading);
    }
    sampled.push(newest);
    Ok(sampled)
}

#[async_trait]
impl TrendStore for SqliteStore {
    async fn regions(&self, scope: &Scope) -> Result<Vec<RegionCounts>> {
        let sql = format!(
            "SELECT tenant, nullif(region, ''), state, devices FROM {CLASSES} ORDER BY tenant, region"
        );
        let scope = scope.clone();
        let rows = self.read(move |db| {
            all(db, &sql, [scope.tenant()], |mut row| {
                Ok((row.get()?, row.get()?, row.word()?, row.get()?))
            })
        });
        let mut regions: Vec<RegionCounts> = Vec::new();
        for (tenant, region, state, devices) in rows.await? {
            let same = regions.pop_if(|last| last.tenant == tenant && last.region == region);
            let mut counts = same.map_or_else(Counts::default, |it| it.counts);
            counts.add(state, devices);
            regions.push(RegionCounts { tenant, region, counts });
        }
        Ok(regions)
    }

    async fn types(&self, scope: &Scope, limit: usize) -> Result<Vec<String>> {
        let sql =
            format!("SELECT DISTINCT type FROM {CLASSES} AND type <> '' ORDER BY type LIMIT ?2");
        let scope = scope.clone();
        self.read(move |db| {
            all(db, &sql, params![scope.tenant(), limit as i64], |mut row| row.get())
        })
        .await
    }

    async fn online_counts(&self, scope: &Scope, from: Timestamp) -> Result<Vec<OnlineCount>> {
        let sql = "SELECT minute, last, least FROM online_counts WHERE tenant = ?1
                       AND minute >= coalesce((SELECT max(minute) FROM online_counts WHERE tenant = ?1 AND minute <= ?2), ?2)
                   ORDER BY minute";
        let scope = scope.clone();
        self.read(move |db| {
            all(db, sql, params![scope.tenant().unwrap_or_default(), from.0 / MINUTE], |mut row| {
                Ok(OnlineCount {
                    at: Timestamp(row.get::<i64>()? * MINUTE),
                    last: row.get()?,
                    least: row.get()?,
                })
            })
        })
        .await
    }

    async fn link_samples(&self, key: DeviceKey, period: Period) -> Result<Vec<LinkSample>> {
        let sql = "WITH RECURSIVE minutes (minute) AS (
                       SELECT min(minute) FROM link_samples WHERE minute >= ?2
                       UNION ALL
                       SELECT (SELECT min(minute) FROM link_samples WHERE minute > m.minute) FROM minutes m WHERE m.minute < ?3)
                   SELECT s.minute, rssi, backlog FROM minutes m CROSS JOIN link_samples s ON s.minute = m.minute AND key = ?1
                   WHERE s.minute <= ?3";
        self.read(move |db| {
            all(db, sql, [key.0, period.from.0 / MINUTE, period.to.0 / MINUTE], |mut row| {
                Ok(LinkSample {
                    at: Timestamp(row.get::<i64>()? * MINUTE),
                    rssi: row.get()?,
                    backlog: row.get()?,
                })
            })
        })
        .await
    }

    async fn sample_readings(
        &self,
        key: DeviceKey,
        period: Period,
        count: usize,
    ) -> Result<Vec<StoredReading>> {
        self.read(move |db| sample_readings(&*db.transaction()?, key, period, count)).await
    }
}

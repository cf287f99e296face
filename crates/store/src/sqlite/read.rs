use std::collections::BTreeMap;

use rusqlite::{Connection, Params, Result, params};
use stillup_presence::{Checkpoint, Counts, DeviceKey, Facts, Scope, Spell};
use stillup_protocol::{DeviceConfig, DeviceId, Moment, Span, Timestamp};

use super::rows::{self, Columns, DEVICES, TRANSITIONS};
use crate::{FeedEntry, Period, Resume};

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(Columns<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, |row| read(Columns::of(row)))?.collect()
}

/// The first column of the first row, or 0.
pub(super) fn number(db: &Connection, sql: &str, params: impl Params) -> Result<i64> {
    Ok(all(db, sql, params, |mut row| row.get::<Option<i64>>())?.pop().flatten().unwrap_or(0))
}

pub(super) fn mark(db: &Connection, name: &str) -> Result<i64> {
    number(db, "SELECT value FROM marks WHERE name = ?", [name])
}

pub fn resume(db: &Connection) -> Result<Resume> {
    let sql = "SELECT last_batch, listened, wall, last_key, exact FROM shards WHERE shard = 0";
    let shard = all(db, sql, [], |mut row| {
        let last_batch = row.get()?;
        let (listened, wall) = (Moment(row.get()?), Timestamp(row.get()?));
        Ok((last_batch, Checkpoint { listened, wall, last_key: row.get()?, exact: row.get()? }))
    })?;
    let (last_batch, checkpoint) = shard.into_iter().next().unzip();
    let store_id = db.query_row("SELECT id FROM store", [], |row| row.get(0))?;
    Ok(Resume { store_id, last_batch: last_batch.unwrap_or(0), checkpoint })
}

pub fn devices_after(db: &Connection, after: DeviceKey, limit: usize) -> Result<Vec<Facts>> {
    let sql = format!("{DEVICES} WHERE d.key > ? ORDER BY d.key LIMIT ?");
    all(db, &sql, [after.0, limit as i64], rows::facts)
}

pub fn devices_by_id(db: &mut Connection, scope: &Scope, ids: &[String]) -> Result<Vec<Facts>> {
    let snapshot = db.transaction()?;
    let sql = format!("{DEVICES} WHERE d.id = ?1 AND (?2 IS NULL OR d.tenant = ?2)");
    let mut found = Vec::with_capacity(ids.len());
    for id in ids {
        found.extend(all(&snapshot, &sql, params![id, scope.tenant()], rows::facts)?);
    }
    Ok(found)
}

pub fn counts(db: &Connection, scope: &Scope) -> Result<Counts> {
    let sql =
        "SELECT state, sum(devices) FROM counts WHERE ?1 IS NULL OR tenant = ?1 GROUP BY state";
    let mut counts = Counts::default();
    for (state, devices) in all(db, sql, [scope.tenant()], |mut row| Ok((row.word()?, row.get()?)))?
    {
        counts.add(state, devices);
    }
    Ok(counts)
}

pub fn tenant_counts(db: &Connection) -> Result<BTreeMap<String, Counts>> {
    let mut tenants = BTreeMap::<_, Counts>::new();
    let row = |mut row: Columns<'_>| Ok((row.get()?, row.word()?, row.get()?));
    for (tenant, state, devices) in all(db, "SELECT * FROM counts", [], row)? {
        tenants.entry(tenant).or_default().add(state, devices);
    }
    Ok(tenants)
}

pub fn history(
    db: &Connection,
    key: DeviceKey,
    before: i64,
    limit: usize,
) -> Result<Vec<FeedEntry>> {
    let sql = format!("{TRANSITIONS} WHERE key = ? AND +id < ? ORDER BY version DESC LIMIT ?");
    all(db, &sql, params![key.0, before, limit as i64], rows::feed_entry)
}

pub fn feed(db: &Connection, scope: &Scope, after: i64, limit: usize) -> Result<Vec<FeedEntry>> {
    let sql =
        format!("{TRANSITIONS} WHERE id > ?1 AND (?2 IS NULL OR tenant = ?2) ORDER BY id LIMIT ?3");
    all(db, &sql, params![after, scope.tenant(), limit as i64], rows::feed_entry)
}

pub fn feed_end(db: &Connection) -> Result<i64> {
    number(db, "SELECT seq FROM sqlite_sequence WHERE name = 'transitions'", [])
}

pub fn cursor(db: &Connection, follower: &str) -> Result<i64> {
    number(db, "SELECT id FROM cursors WHERE follower = ?", [follower])
}

pub fn spells(db: &Connection, period: Period, limit: usize) -> Result<Vec<Spell>> {
    let sql = "SELECT began, ended FROM spells WHERE ended >= ? AND began <= ?
               ORDER BY ended DESC LIMIT ?";
    all(db, sql, params![period.from.0, period.to.0, limit as i64], |mut row| {
        Ok(Spell { from: Timestamp(row.get()?), to: Timestamp(row.get()?) })
    })
}

pub fn configs(
    db: &Connection,
    after: &str,
    limit: usize,
) -> Result<Vec<(DeviceId, DeviceConfig)>> {
    let sql = "SELECT id, config_version, period FROM devices
               WHERE config_version > 0 AND parent IS NULL AND id > ? ORDER BY id LIMIT ?";
    all(db, sql, params![after, limit as i64], |mut row| {
        Ok((row.word()?, DeviceConfig { version: row.get()?, period: row.optional(Span)? }))
    })
}

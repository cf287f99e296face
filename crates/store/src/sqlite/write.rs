//! Statements that come once for each device say `OR FAIL`, and are no upserts. An error undoes the
//! whole batch anyway, and SQLite then copies no pages to undo one statement with.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rusqlite::{Connection, Params, Result, TransactionBehavior, params};
use stillup_presence::{
    Changes, DeviceKey, DeviceStatus, Facts, Reason, Registration, Sighting, Transition,
};
use stillup_protocol::{BootId, Fault};

use super::read::{all, feed_end, number};
use crate::{Batch, Origin};

/// A batch with more transitions or devices than this touches pages all over the file.
const BURST: usize = 2000;
/// When the log is folded into the file. A burst's commits rewrite the same pages, so it waits
/// until they are over, or the log has 1 GiB.
const LOG_PAGES: i64 = 1000;
const BURST_LOG_PAGES: i64 = 1 << 18;

pub(super) fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(params).map(drop)
}

pub fn commit(db: &mut Connection, batch: &Batch) -> Result<()> {
    let is_burst = batch.changes.transitions.len().max(batch.changes.devices.len()) > BURST;
    db.pragma_update(
        None,
        "wal_autocheckpoint",
        if is_burst { BURST_LOG_PAGES } else { LOG_PAGES },
    )?;
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if batch.number <= number(&db, "SELECT last_batch FROM shards WHERE shard = 0", [])? {
        return Ok(());
    }
    let at = batch.changes.checkpoint;
    let sql = "REPLACE INTO shards VALUES (0, ?, ?, ?, ?, ?)";
    execute(&db, sql, params![batch.number, at.last_key, at.listened.0, at.wall.0, at.exact])?;
    changes(&db, &batch.changes)?;
    super::trends::note(&db, &batch.changes)?;
    records(&db, batch)?;
    db.commit()
}

pub fn save_cursor(db: &Connection, follower: &str, id: i64) -> Result<()> {
    execute(db, "REPLACE INTO cursors VALUES (?, ?)", params![follower, id])
}

fn changes(db: &Connection, changes: &Changes) -> Result<()> {
    for (key, _) in &changes.removed {
        // Its windows must not silence another device that is given its id.
        let sql = "UPDATE windows SET until = min(coalesce(until, ?2), ?2), began = min(began, ?2)
                   WHERE device_id = (SELECT id FROM devices WHERE key = ?1)";
        execute(db, sql, [key.0, changes.checkpoint.wall.0])?;
        execute(db, "DELETE FROM devices WHERE key = ?", [key.0])?;
        execute(db, "DELETE FROM device_status WHERE key = ?", [key.0])?;
        execute(db, "DELETE FROM received WHERE gateway = ?", [key.0])?;
    }
    changes.devices.iter().try_for_each(|facts| device(db, facts))?;
    // In order of key, a large batch visits each page once.
    let mut statuses: Vec<_> = changes.statuses.iter().collect();
    statuses.sort_by_key(|(key, _)| *key);
    statuses.into_iter().try_for_each(|(key, it)| status(db, *key, it))?;
    changes.sightings.iter().try_for_each(|it| sighting(db, it))?;
    let mut transitions: Vec<_> = (feed_end(db)? + 1..).zip(&changes.transitions).collect();
    if transitions.len() > BURST {
        transitions.sort_by_key(|(_, it)| it.key);
    }
    transitions.into_iter().try_for_each(|(id, it)| transition(db, id, it))?;
    let sql = "INSERT INTO spells VALUES (?, ?)";
    changes.spells.iter().try_for_each(|spell| execute(db, sql, [spell.from.0, spell.to.0]))
}

fn device(db: &Connection, facts: &Facts) -> Result<()> {
    let Registration { tenant, region, kind, profile, parent, period, config_version } =
        &*facts.registration;
    let (key, id, parent) = (facts.key.0, facts.id.as_str(), parent.as_deref());
    let period = period.map(|period| period.0);
    let values =
        params![key, id, facts.name, tenant, region, kind, profile, parent, period, config_version];
    let sql =
        "UPDATE OR FAIL devices SET name = ?3, tenant = ?4, region = ?5, type = ?6, profile = ?7,
                   parent = ?8, period = ?9, config_version = ?10
               WHERE key = ?1";
    let is_new = db.prepare_cached(sql)?.execute(values)? == 0;
    if is_new {
        execute(db, "INSERT OR FAIL INTO devices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
    }
    let (region, kind) = (region.as_deref().unwrap_or(""), kind.as_deref().unwrap_or(""));
    let sql = "SELECT class FROM classes WHERE tenant = ? AND region = ? AND type = ?";
    let class = match number(db, sql, [tenant, region, kind])? {
        0 => number(
            db,
            "INSERT INTO classes VALUES (NULL, ?, ?, ?) RETURNING class",
            [tenant, region, kind],
        )?,
        known => known,
    };
    let sql = match is_new {
        true => {
            "INSERT OR FAIL INTO device_status (key, device_id, tenant, class, state) VALUES (?1, ?2, ?3, ?4, ?5)"
        }
        false => {
            "UPDATE OR FAIL device_status SET tenant = ?3, class = ?4, state = ?5 WHERE key = ?1 AND class <> ?4"
        }
    };
    execute(db, sql, params![key, id, tenant, class, facts.status.state.as_str()])?;
    status(db, facts.key, &facts.status)
}

fn status(db: &Connection, key: DeviceKey, it: &DeviceStatus) -> Result<()> {
    // Apart, because setting a column rewrites its indexes even if the value is the same.
    let sql = "UPDATE OR FAIL device_status SET state = ?2 WHERE key = ?1 AND state <> ?2";
    execute(db, sql, params![key.0, it.state.as_str()])?;
    let (fault, fault_detail) = fault_columns(&it.rare.fault);
    execute(
        db,
        "UPDATE device_status SET
             offline_reason = ?, version = ?, state_changed = ?, last_seen = ?, heard = ?, late = ?,
             signs = ?, declared_period = ?, acked_version = ?, period = ?, timeout = ?,
             firmware = ?, rssi = ?, will = ?, not_before = ?, graced = ?, watched_at = ?,
             held_period = ?, losses = ?, fault = ?, fault_detail = ?, backlog = ?, dropped = ?,
             duplicate_identity = ?
         WHERE key = ?",
        params![
            it.reason.map(Reason::as_str),
            it.version,
            it.state_changed.0,
            it.last_seen.map(|at| at.0),
            it.heard.0,
            it.late,
            it.signs,
            it.declared_ms,
            it.acked_version,
            it.period.0,
            it.timeout.0,
            it.firmware,
            it.rssi,
            it.rare.will.map(|at| at.0),
            it.rare.not_before.0,
            it.rare.graced,
            it.rare.watched_at.0,
            it.rare.held_period.map(|period| period.0),
            it.rare.losses.as_ref().map(|losses| losses.to_bytes()),
            fault,
            fault_detail,
            it.rare.backlog,
            it.rare.dropped,
            it.rare.duplicate_identity,
            key.0,
        ],
    )
}

fn sighting(db: &Connection, it: &Sighting) -> Result<()> {
    let (last_seen, losses) =
        (it.last_seen.map(|at| at.0), it.losses.as_ref().map(|it| it.to_bytes()));
    execute(
        db,
        "UPDATE device_status
         SET last_seen = ?, heard = ?, rssi = ?, timeout = ?, losses = ?, backlog = ?, dropped = ?
         WHERE key = ?",
        params![
            last_seen,
            it.heard.0,
            it.rssi,
            it.timeout.0,
            losses,
            it.backlog,
            it.dropped,
            it.key.0
        ],
    )
}

fn transition(db: &Connection, id: i64, it: &Transition) -> Result<()> {
    execute(
        db,
        "INSERT OR FAIL INTO transitions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            it.key.0,
            it.version,
            it.device_id.as_str(),
            it.tenant,
            it.region,
            it.parent.as_deref(),
            it.at.0,
            it.from.as_str(),
            it.to.as_str(),
            it.event.as_str(),
            it.reason.map(Reason::as_str),
            it.last_seen.map(|at| at.0),
            it.timeout.0,
        ],
    )
}

fn fault_columns(fault: &Option<Fault>) -> (Option<&str>, Option<&str>) {
    fault.as_ref().map(|fault| (fault.cause.as_str(), &*fault.detail)).unzip()
}

fn records(db: &Connection, batch: &Batch) -> Result<()> {
    let mut received = Received::default();
    for (origin, it) in &batch.readings {
        if origin.map_or(Ok(true), |origin| received.insert(db, origin))? {
            let sql = "INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
            let (id, kept) = (it.device_id.as_str(), !batch.only_publish);
            execute(
                db,
                sql,
                params![it.key.0, id, it.tenant, it.at.0, it.uncertain, it.values, kept],
            )?;
        }
    }
    for (origin, it) in &batch.observations {
        if received.insert(db, *origin)? {
            let (event, (fault, detail)) = (it.event.as_str(), fault_columns(&it.fault));
            let sql = "INSERT INTO observations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
            execute(
                db,
                sql,
                params![it.key.0, it.tenant, it.at.0, it.uncertain, event, fault, detail],
            )?;
        }
    }
    received.save(db)
}

/// For each boot that a batch touches: its ranges, `first` to `last`, before the batch and after.
#[derive(Default)]
struct Received(BTreeMap<(DeviceKey, BootId), [BTreeMap<i64, i64>; 2]>);

impl Received {
    /// False if the record was received before.
    fn insert(&mut self, db: &Connection, origin: Origin) -> Result<bool> {
        let Origin { gateway, boot, seq } = origin;
        let [_, ranges] = match self.0.entry((gateway, boot)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let sql = "SELECT first, last FROM received WHERE gateway = ? AND boot = ?";
                let key = [gateway.0, boot.0.cast_signed()];
                let stored = all(db, sql, key, |mut row| Ok((row.get()?, row.get()?)))?;
                let stored = BTreeMap::from_iter(stored);
                new.insert([stored.clone(), stored])
            }
        };
        let seq = i64::from(seq);
        let first = match ranges.range(..=seq).next_back() {
            Some((_, last)) if *last >= seq => return Ok(false),
            Some((first, last)) if *last == seq - 1 => *first,
            _ => seq,
        };
        let last = ranges.remove(&(seq + 1)).unwrap_or(seq);
        ranges.insert(first, last);
        Ok(true)
    }

    fn save(self, db: &Connection) -> Result<()> {
        for ((gateway, boot), [before, after]) in self.0 {
            let boot = boot.0.cast_signed();
            for first in before.keys().filter(|first| !after.contains_key(first)) {
                let sql = "DELETE FROM received WHERE gateway = ? AND boot = ? AND first = ?";
                execute(db, sql, [gateway.0, boot, *first])?;
            }
            for (first, last) in
                after.iter().filter(|(first, last)| before.get(first) != Some(last))
            {
                execute(
                    db,
                    "REPLACE INTO received VALUES (?, ?, ?, ?)",
                    [gateway.0, boot, *first, *last],
                )?;
            }
        }
        Ok(())
    }
}

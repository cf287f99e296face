use async_trait::async_trait;
use rusqlite::types::Type;
use rusqlite::{Connection, params};
use serde_json::value::RawValue;
use stillup_presence::{DeviceKey, Scope};
use stillup_protocol::Timestamp;

use super::read::{all, mark, number};
use super::rows::Columns;
use super::write::execute;
use super::{SqliteStore, run};
use crate::{Period, ReadingStore, ReadingsPage, Result, StoredReading};

pub(super) const READINGS: &str = "SELECT id, device_id, tenant, at, json, uncertain FROM readings";
const END: &str = "SELECT seq FROM sqlite_sequence WHERE name = 'readings'";
const PUBLISHED: &str = "readings published";
const PRUNED: &str = "readings pruned";
/// The most rows that one page passes over, on its way to a small tenant's.
const SCANNED: i64 = 100_000;

pub(super) fn reading(mut row: Columns<'_>) -> rusqlite::Result<StoredReading> {
    let damaged = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(4, Type::Text, error.into())
    };
    Ok(StoredReading {
        id: row.get()?,
        device_id: row.word()?,
        tenant: row.get()?,
        at: Timestamp(row.get()?),
        values: RawValue::from_string(row.get()?).map_err(damaged)?,
        uncertain: row.get()?,
    })
}

fn feed(
    db: &Connection,
    scope: &Scope,
    after: i64,
    limit: usize,
) -> rusqlite::Result<ReadingsPage> {
    let (pruned, end) = (mark(db, PRUNED)?, number(db, END, [])?);
    let after = after.max(pruned);
    // A restore leaves a wide gap in the ids.
    let next =
        number(db, "SELECT coalesce(min(id), ?2) FROM readings WHERE id > ?1", [after, end])?;
    let scanned = end.min(next.saturating_add(SCANNED));
    let sql = format!(
        "{READINGS} WHERE id > ?1 AND id <= ?2 AND kept AND (?3 IS NULL OR tenant = ?3) ORDER BY id LIMIT ?4"
    );
    let readings = all(db, &sql, params![after, scanned, scope.tenant(), limit as i64], reading)?;
    let through =
        readings.last().filter(|_| readings.len() == limit).map_or(scanned, |last| last.id);
    Ok(ReadingsPage { readings, through, pruned, end })
}

/// Only ever from the front, so that a consumer's cursor tells whether it has missed any.
pub(super) fn prune(db: &Connection, cutoff: Timestamp, step: usize) -> rusqlite::Result<usize> {
    let sql = "SELECT id, at FROM readings ORDER BY id LIMIT ?";
    let front =
        all(db, sql, [step as i64], |mut row| Ok((row.get::<i64>()?, Timestamp(row.get()?))))?;
    let Some((last, _)) = front.iter().take_while(|(_, at)| *at < cutoff).last() else {
        return Ok(0);
    };
    execute(db, "REPLACE INTO marks VALUES (?, ?)", params![PRUNED, last])?;
    db.prepare_cached("DELETE FROM readings WHERE id <= ?")?.execute([last])
}

#[async_trait]
impl ReadingStore for SqliteStore {
    async fn readings(
        &self,
        key: DeviceKey,
        period: Period,
        before: i64,
        limit: usize,
    ) -> Result<Vec<StoredReading>> {
        let sql = format!(
            "{READINGS} WHERE key = ?1 AND kept AND at BETWEEN ?2 AND ?3 AND (at < ?3 OR id < ?4)
             ORDER BY at DESC, id DESC LIMIT ?5"
        );
        self.read(move |db| {
            all(db, &sql, [key.0, period.from.0, period.to.0, before, limit as i64], reading)
        })
        .await
    }

    async fn readings_feed(&self, scope: &Scope, after: i64, limit: usize) -> Result<ReadingsPage> {
        let scope = scope.clone();
        self.read(move |db| feed(&*db.transaction()?, &scope, after, limit)).await
    }

    async fn set_publishing(&self, on: bool) -> Result<()> {
        let sql = match on {
            true => format!("INSERT OR IGNORE INTO marks VALUES (?, coalesce(({END}), 0))"),
            false => "DELETE FROM marks WHERE name = ?".to_owned(),
        };
        run(&self.writer, move |db| execute(db, &sql, [PUBLISHED])).await
    }

    async fn unpublished(&self, after: i64, limit: usize) -> Result<Vec<StoredReading>> {
        let sql = format!("{READINGS} WHERE id > ? ORDER BY id LIMIT ?");
        self.read(move |db| all(db, &sql, [after.max(mark(db, PUBLISHED)?), limit as i64], reading))
            .await
    }

    async fn mark_published(&self, through: i64) -> Result<()> {
        run(&self.writer, move |db| {
            let db = db.transaction()?;
            let sql = "DELETE FROM readings WHERE id > ? AND id <= ? AND NOT kept";
            execute(&db, sql, [mark(&db, PUBLISHED)?, through])?;
            execute(&db, "REPLACE INTO marks VALUES (?, ?)", params![PUBLISHED, through])?;
            db.commit()
        })
        .await
    }
}

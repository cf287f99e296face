use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::types::Type;
use rusqlite::{Connection, params};
use stillup_presence::incidents::{Incident, Kind, Notice, Window};
use stillup_presence::{Facts, Scope};
use stillup_protocol::Timestamp;

use super::read::{all, mark, number};
use super::rows::{self, Columns, DEVICES};
use super::write::{execute, save_cursor};
use super::{SqliteStore, run};
use crate::{
    AlertStore, Delivery, DeliveryState, INCIDENTS_FOLLOWER, IncidentBatch, IncidentFilter, Result,
};

/// Kept apart from the incidents, so that pruning never makes an id free again.
const LAST_ID: &str = "last incident";

fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn from_json<T: serde::de::DeserializeOwned>(row: &mut Columns<'_>) -> rusqlite::Result<T> {
    let parsed = serde_json::from_str(&row.get::<String>()?);
    parsed.map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

fn commit(db: &mut Connection, batch: &IncidentBatch) -> rusqlite::Result<()> {
    let db = db.transaction()?;
    for it in &batch.incidents {
        let (kind, tenant, device) =
            (it.kind.as_str(), &it.subject.tenant, it.subject.device.as_deref());
        let (closed, json) = (it.closed.map(|(at, _)| at.0), to_json(it)?);
        let sql = "REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        execute(
            &db,
            sql,
            params![it.id, kind, tenant, device, it.group, closed, it.is_settled(), json],
        )?;
    }
    for notice in &batch.notices {
        execute(
            &db,
            "INSERT INTO notices VALUES (NULL, ?, NULL, ?)",
            params![notice.audience, to_json(notice)?],
        )?;
    }
    let sql = "INSERT INTO marks VALUES (?, ?) ON CONFLICT DO UPDATE SET value = max(value, excluded.value)";
    execute(&db, sql, params![LAST_ID, batch.incidents.iter().map(|it| it.id).max().unwrap_or(0)])?;
    save_cursor(&db, INCIDENTS_FOLLOWER, batch.cursor)?;
    db.commit()
}

fn incidents(
    db: &Connection,
    scope: &Scope,
    filter: &IncidentFilter,
) -> rusqlite::Result<Vec<Incident>> {
    let IncidentFilter { id, open, kind, tenant, device, group, before, limit } = filter;
    // Each of these has an index, which a condition that might be absent would not use.
    let narrowed = match (id, device, group, open) {
        (Some(_), ..) => "id = ?1",
        (_, Some(_), ..) => "device_id = ?2",
        (.., Some(_), _) => "in_group = ?3",
        (.., Some(true)) => "in_group IS NULL AND NOT settled",
        _ => "in_group IS NULL",
    };
    let sql = format!(
        "SELECT json FROM incidents WHERE {narrowed} AND (?3 IS NULL OR in_group = ?3)
             AND (?4 IS NULL OR (closed IS NULL) = ?4) AND (?5 IS NULL OR kind = ?5)
             AND (?6 IS NULL OR tenant = ?6) AND (?7 IS NULL OR tenant = ?7 OR tenant IS NULL) AND id < ?8
         ORDER BY id DESC LIMIT ?9"
    );
    let (kind, before) = (kind.map(Kind::as_str), before.unwrap_or(i64::MAX));
    let values =
        params![id, device, group, open, kind, tenant, scope.tenant(), before, *limit as i64];
    all(db, &sql, values, |mut row| from_json(&mut row))
}

fn window(mut row: Columns<'_>) -> rusqlite::Result<Window> {
    Ok(Window {
        id: row.get()?,
        tenant: row.get()?,
        device: row.optional_word()?,
        region: row.get()?,
        from: Timestamp(row.get()?),
        until: row.optional(Timestamp)?,
        note: row.get()?,
    })
}

fn delivery(mut row: Columns<'_>) -> rusqlite::Result<Delivery> {
    Ok(Delivery {
        id: row.get()?,
        notifier: row.get()?,
        notices: row.get()?,
        created: Timestamp(row.get()?),
        state: row.word()?,
        attempts: row.get()?,
        last_attempt: row.optional(Timestamp)?,
        next_attempt: row.optional(Timestamp)?,
        error: row.get()?,
    })
}

fn seal(db: &mut Connection, notifier: &str, through: i64, now: Timestamp) -> rusqlite::Result<()> {
    let db = db.transaction()?;
    let waiting = "notifier = ?1 AND delivery IS NULL AND id <= ?2";
    let sql = format!(
        "INSERT INTO deliveries SELECT NULL, ?1, count(*), ?3, 'pending', 0, NULL, ?3, NULL
         FROM notices WHERE {waiting} RETURNING id"
    );
    let id = number(&db, &sql, params![notifier, through, now.0])?;
    execute(
        &db,
        &format!("UPDATE notices SET delivery = ?3 WHERE {waiting}"),
        params![notifier, through, id],
    )?;
    db.commit()
}

#[async_trait]
impl AlertStore for SqliteStore {
    async fn commit_incidents(&self, batch: Arc<IncidentBatch>) -> Result<()> {
        run(&self.writer, move |db| commit(db, &batch)).await
    }

    async fn unsettled_incidents(&self) -> Result<(i64, Vec<Incident>)> {
        self.read(|db| {
            let unsettled =
                all(db, "SELECT json FROM incidents WHERE NOT settled", [], |mut row| {
                    from_json(&mut row)
                })?;
            Ok((mark(db, LAST_ID)?, unsettled))
        })
        .await
    }

    async fn incidents(&self, scope: &Scope, filter: IncidentFilter) -> Result<Vec<Incident>> {
        let scope = scope.clone();
        self.read(move |db| incidents(db, &scope, &filter)).await
    }

    async fn never_heard(
        &self,
        profile: String,
        cutoff: Timestamp,
        limit: usize,
    ) -> Result<Vec<Facts>> {
        let sql = format!(
            "{DEVICES} WHERE state = 'INACTIVE' AND profile = ? AND state_changed <= ? AND fault IS NOT 'removed'
                 AND NOT EXISTS (SELECT 1 FROM incidents i WHERE i.device_id = d.id AND closed IS NULL)
             LIMIT ?"
        );
        self.read(move |db| all(db, &sql, params![profile, cutoff.0, limit as i64], rows::facts))
            .await
    }

    async fn add_window(
        &self,
        Window { tenant, device, region, from, until, note, .. }: Window,
    ) -> Result<i64> {
        let sql = "INSERT INTO windows VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id";
        let until = until.map(|at| at.0);
        run(&self.writer, move |db| {
            number(db, sql, params![tenant, device.as_deref(), region, from.0, until, note])
        })
        .await
    }

    async fn end_window(&self, scope: &Scope, id: i64, now: Timestamp) -> Result<bool> {
        let sql = "UPDATE windows SET until = min(coalesce(until, ?3), ?3), began = min(began, ?3)
                   WHERE id = ?1 AND (?2 IS NULL OR tenant = ?2) RETURNING id";
        let scope = scope.clone();
        run(&self.writer, move |db| Ok(number(db, sql, params![id, scope.tenant(), now.0])? != 0))
            .await
    }

    async fn windows(&self, scope: &Scope, ending_after: Timestamp) -> Result<Vec<Window>> {
        let sql = "SELECT * FROM windows WHERE (until IS NULL OR until > ?1) AND (?2 IS NULL OR tenant = ?2) ORDER BY id";
        let scope = scope.clone();
        self.read(move |db| all(db, sql, params![ending_after.0, scope.tenant()], window)).await
    }

    async fn notices(
        &self,
        notifier: &str,
        delivery: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, Notice)>> {
        let sql =
            "SELECT id, json FROM notices WHERE delivery IS ? AND notifier = ? ORDER BY id LIMIT ?";
        let (notifier, notice) =
            (notifier.to_owned(), |mut row: Columns<'_>| Ok((row.get()?, from_json(&mut row)?)));
        self.read(move |db| all(db, sql, params![delivery, notifier, limit as i64], notice)).await
    }

    async fn seal(&self, notifier: &str, through: i64, now: Timestamp) -> Result<()> {
        let notifier = notifier.to_owned();
        run(&self.writer, move |db| seal(db, &notifier, through, now)).await
    }

    async fn save_delivery(&self, it: Delivery) -> Result<()> {
        let sql = "UPDATE deliveries SET state = ?, attempts = ?, last_attempt = ?, next_attempt = ?, error = ? WHERE id = ?";
        let (last, next) = (it.last_attempt.map(|at| at.0), it.next_attempt.map(|at| at.0));
        run(&self.writer, move |db| {
            execute(db, sql, params![it.state.as_str(), it.attempts, last, next, it.error, it.id])
        })
        .await
    }

    async fn deliveries(
        &self,
        notifier: Option<&str>,
        state: Option<DeliveryState>,
        before: i64,
        limit: usize,
    ) -> Result<Vec<Delivery>> {
        let sql = "SELECT * FROM deliveries WHERE (?1 IS NULL OR notifier = ?1) AND (?2 IS NULL OR state = ?2) AND id < ?3
                   ORDER BY id DESC LIMIT ?4";
        let (notifier, state) = (notifier.map(str::to_owned), state.map(DeliveryState::as_str));
        self.read(move |db| all(db, sql, params![notifier, state, before, limit as i64], delivery))
            .await
    }

    async fn notice_counts(&self, notifier: &str) -> Result<[u64; DeliveryState::ALL.len()]> {
        let sql = "SELECT state, sum(notices) FROM deliveries WHERE notifier = ?1 GROUP BY state
                   UNION ALL SELECT 'pending', count(*) FROM notices WHERE delivery IS NULL AND notifier = ?1";
        let notifier = notifier.to_owned();
        let rows = self.read(move |db| {
            all(db, sql, [notifier], |mut row| {
                Ok((row.word::<DeliveryState>()?, row.get::<i64>()?))
            })
        });
        let mut counts = [0; DeliveryState::ALL.len()];
        rows.await?
            .into_iter()
            .for_each(|(state, notices)| counts[state as usize] += notices.unsigned_abs());
        Ok(counts)
    }
}

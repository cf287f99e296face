//! Letting the past go. What may go is found on a reader, so that no search holds up a commit.

use stillup_protocol::{Span, Timestamp};

use super::facts::set_mark;
use super::history::HISTORY_BEGINS;
use super::readings::PRUNED;
use super::received::day_of;
use super::{Db, Result, SqlStore, all, execute, execute_for_each, number, params, trends};
use crate::Cutoffs;

/// A row that is dated later than this from now was stored by a clock that had leapt.
const FUTURE: Span = Span::hours(1);
/// A gateway may send a record again after this long without a link, whatever the retention.
const RECEIVED_KEPT: Span = Span::hours(30 * 24);

/// The last id that may go from each feed, and the duplicate marks that may.
struct Plan {
    transitions: i64,
    readings: i64,
    observations: i64,
    received: Vec<[i64; 4]>,
}

impl SqlStore {
    pub(super) async fn prune_step(&self, cutoffs: Cutoffs, step: usize) -> crate::Result<bool> {
        let plan = self.read(move |db| plan(db, cutoffs, step)).await?;
        self.write(move |db| carry_out(db, &plan, cutoffs, step)).await
    }
}

fn plan(db: Db<'_>, cutoffs: Cutoffs, step: usize) -> Result<Plan> {
    // Only ever from the front, so that a feed keeps no gaps. A row from the future goes with the
    // first old one that came after it.
    let last_old = |table: &str, cutoff: Timestamp| {
        let sql = format!("SELECT id, at FROM {table} WHERE at <= ? ORDER BY id LIMIT ?");
        let present = cutoffs.now.max(cutoff) + FUTURE;
        let front =
            all(db, &sql, [present.0, step as i64], |mut row| Ok((row.get()?, row.get::<i64>()?)));
        front.map(|rows| {
            rows.iter().take_while(|(_, at)| *at < cutoff.0).last().map_or(0, |it| it.0)
        })
    };
    let read_by_all = number(db, "SELECT min(id) FROM cursors", params![])?;
    let forgotten = day_of(cutoffs.readings.min(cutoffs.now - RECEIVED_KEPT));
    let sql = "SELECT gateway, boot, first, day FROM received WHERE day < ? LIMIT ?";
    Ok(Plan {
        transitions: last_old("transitions", cutoffs.history)?.min(read_by_all),
        readings: last_old("readings", cutoffs.readings)?,
        observations: last_old("observations", cutoffs.history)?,
        received: all(db, sql, [forgotten, step as i64], |mut row| {
            Ok([row.get()?, row.get()?, row.get()?, row.get()?])
        })?,
    })
}

/// Deletes up to `step` rows, of those up to the id `last`. Returns their ids.
fn delete_front(db: Db<'_>, table: &str, last: i64, step: usize) -> Result<Vec<i64>> {
    let sql = format!(
        "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE id <= ? ORDER BY id LIMIT ?) RETURNING id"
    );
    all(db, &sql, [last, step as i64], |mut row| row.get())
}

fn carry_out(db: Db<'_>, plan: &Plan, cutoffs: Cutoffs, step: usize) -> Result<bool> {
    let transitions = delete_front(db, "transitions", plan.transitions, step)?.len();
    if transitions > 0 {
        set_mark(db, HISTORY_BEGINS, cutoffs.history.0)?;
    }
    let readings = delete_front(db, "readings", plan.readings, step)?;
    readings.iter().max().map_or(Ok(()), |last| set_mark(db, PRUNED, *last))?;
    let sql = "DELETE FROM received WHERE gateway = ? AND boot = ? AND first = ? AND day = ?";
    execute_for_each(db, sql, plan.received.iter().copied())?;
    let delete = |table: &str, is_old: &str| {
        let id = db.either("rowid", "id");
        let sql = format!(
            "DELETE FROM {table} WHERE {id} IN (SELECT {id} FROM {table} WHERE {is_old} LIMIT ?2)"
        );
        execute(db, &sql, [cutoffs.history.0, step as i64])
    };
    let deleted = [
        transitions,
        readings.len(),
        plan.received.len(),
        delete_front(db, "observations", plan.observations, step)?.len(),
        trends::prune(db, cutoffs.now, step)?,
        delete("spells", "ended < ?1")?,
        delete("windows", "until < ?1")?,
        delete("deliveries", "state <> 'pending' AND created < ?1")?,
        delete("incidents", "settled AND closed < ?1")?,
    ];
    Ok(deleted.iter().any(|rows| *rows > step / 2))
}

//! Tells gateways' new records from those that are stored already.

use std::collections::BTreeMap;

use stillup_protocol::{Span, Timestamp};

use super::{Db, Result, all_for_each, execute_for_each};
use crate::{Batch, Observation, Origin, Reading};

/// For each gateway and boot: its ranges of sequence numbers, `first` to `last`.
type Ranges = BTreeMap<[i64; 2], BTreeMap<i64, i64>>;

#[derive(Default)]
pub struct NewRecords<'b> {
    /// Each with whether it is to be kept.
    pub readings: Vec<(&'b Reading, bool)>,
    pub observations: Vec<&'b Observation>,
}

/// Also notes them as received.
pub fn new_records<'b>(db: Db<'_>, batches: &[&'b Batch]) -> Result<NewRecords<'b>> {
    let origins = batches.iter().flat_map(|batch| {
        batch.readings.iter().filter_map(|it| it.0).chain(batch.observations.iter().map(|it| it.0))
    });
    // Only the ranges that these could touch, because a boot may have very many.
    let (mut before, runs) = (Ranges::new(), runs(origins.collect()));
    before.extend(runs.iter().map(|[gateway, boot, ..]| ([*gateway, *boot], BTreeMap::new())));
    let sql = "SELECT gateway, boot, first, last FROM received WHERE gateway = ?1 AND boot = ?2 AND first <= ?4 + 1
                   AND first >= coalesce((SELECT max(first) FROM received WHERE gateway = ?1 AND boot = ?2 AND first < ?3), 0)";
    let stored = all_for_each(db, sql, runs, |mut row| {
        Ok(([row.get()?, row.get()?], row.get()?, row.get()?))
    });
    for (boot, first, last) in stored? {
        before.entry(boot).or_default().insert(first, last);
    }

    let (mut after, mut new) = (before.clone(), NewRecords::default());
    for batch in batches {
        let readings = batch.readings.iter().filter(|it| it.0.is_none_or(|it| add(&mut after, it)));
        new.readings.extend(readings.map(|it| (&it.1, !batch.only_publish)));
        let observations = batch.observations.iter().filter(|it| add(&mut after, it.0));
        new.observations.extend(observations.map(|it| &it.1));
    }

    let gone = rows(&before)
        .filter(|[gateway, boot, first, _]| !after[&[*gateway, *boot]].contains_key(first));
    let sql = "DELETE FROM received WHERE gateway = ? AND boot = ? AND first = ? AND last = ?";
    execute_for_each(db, sql, gone)?;
    let grown = rows(&after)
        .filter(|[gateway, boot, first, last]| before[&[*gateway, *boot]].get(first) != Some(last));
    // Listening may be paused, so the checkpoint's time can be older than the records.
    let times =
        new.readings.iter().map(|it| it.0.at).chain(new.observations.iter().map(|it| it.at));
    let today = day_of(
        times.chain(batches.iter().map(|it| it.changes.checkpoint.wall)).max().unwrap_or_default(),
    );
    let sql = "INSERT INTO received VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT (gateway, boot, first) DO UPDATE SET last = ?4, day = ?5";
    execute_for_each(db, sql, grown.map(|range| range.into_iter().chain([today]))).map(|()| new)
}

/// Days since 1970.
pub(super) fn day_of(time: Timestamp) -> i64 {
    time.0 / Span::hours(24).0
}

/// Gateway, boot, first and last of each run of sequence numbers.
fn runs(mut origins: Vec<Origin>) -> Vec<[i64; 4]> {
    origins.sort_unstable();
    let runs = origins.chunk_by(|a, b| boot_of(*a) == boot_of(*b) && b.seq - a.seq <= 1);
    let ends = |run: &[Origin]| {
        let [gateway, boot] = boot_of(run[0]);
        [gateway, boot, run[0].seq.into(), run[run.len() - 1].seq.into()]
    };
    runs.map(ends).collect()
}

fn boot_of(origin: Origin) -> [i64; 2] {
    [origin.gateway.0, origin.boot.0.cast_signed()]
}

fn rows(ranges: &Ranges) -> impl Iterator<Item = [i64; 4]> {
    ranges.iter().flat_map(|([gateway, boot], ranges)| {
        ranges.iter().map(|(first, last)| [*gateway, *boot, *first, *last])
    })
}

/// False if the record was received before.
fn add(ranges: &mut Ranges, origin: Origin) -> bool {
    let (ranges, seq) = (ranges.entry(boot_of(origin)).or_default(), i64::from(origin.seq));
    let first = match ranges.range(..=seq).next_back() {
        Some((_, last)) if *last >= seq => return false,
        Some((first, last)) if *last == seq - 1 => *first,
        _ => seq,
    };
    let last = ranges.remove(&(seq + 1)).unwrap_or(seq);
    ranges.insert(first, last);
    true
}

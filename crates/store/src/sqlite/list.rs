//! A page of a filtered list, in order of id, at a cost that does not grow with the fleet.
//!
//! One condition has an index in order of id. Several are served by merging the classes that meet
//! them all. SQLite's planner knows neither's size, so the choice is made here, from the counts.

use rusqlite::types::ToSql;
use rusqlite::{Connection, Result};
use stillup_presence::{Facts, Scope, State};

use super::read::all;
use super::rows::{self, Columns, DEVICES};
use crate::DeviceFilter;

/// Above every id and name that starts with what it follows.
const LAST: char = char::MAX;
/// Up to this many matching names are sorted. With more, a page is likely among the next devices.
const SORTED_NAMES: i64 = 10_000;
const LIKELY_WITHIN: usize = 1000;

const CLASSES: &str = "classes c CROSS JOIN class_counts n ON n.class = c.class AND n.devices > 0";

struct List<'q> {
    db: &'q Connection,
    /// Columns and the values that they must have.
    conditions: Vec<(&'static str, &'q str)>,
    after: &'q str,
    limit: usize,
}

/// An id, and its key.
type Hit = (String, i64);

pub fn devices(db: &Connection, scope: &Scope, filter: &DeviceFilter) -> Result<Vec<Facts>> {
    if filter.tenant.as_ref().is_some_and(|tenant| !scope.admits(tenant)) {
        return Ok(Vec::new());
    }
    let conditions = [
        ("id", filter.id.as_deref()),
        ("parent", filter.parent.as_deref()),
        ("region", filter.region.as_deref()),
        ("type", filter.kind.as_deref()),
        ("state", filter.state.map(State::as_str)),
        ("tenant", filter.tenant.as_deref().or(scope.tenant())),
    ];
    let list = List {
        db,
        conditions: conditions.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
        after: filter.after.as_deref().unwrap_or_default(),
        limit: filter.limit,
    };
    let hits = match &filter.prefix {
        None => list.between("", &LAST.to_string(), None)?,
        Some(prefix) => list.search(prefix)?,
    };
    let sql = format!("{DEVICES} WHERE d.key = ?");
    let mut select = db.prepare_cached(&sql)?;
    hits.iter()
        .map(|(_, key)| select.query_row([key], |row| rows::facts(Columns::of(row))))
        .collect()
}

impl List<'_> {
    fn search(&self, prefix: &str) -> Result<Vec<Hit>> {
        let mut hits = self.named(prefix)?;
        for spelling in self.spellings(prefix)? {
            hits.extend(self.between(&spelling, &format!("{spelling}{LAST}"), None)?);
        }
        hits.sort();
        hits.dedup();
        hits.truncate(self.limit);
        Ok(hits)
    }

    /// The ways in which ids spell `prefix`, in upper and lower case.
    fn spellings(&self, prefix: &str) -> Result<Vec<String>> {
        let mut any = self.db.prepare_cached("SELECT 1 FROM devices WHERE id >= ? AND id < ?")?;
        let mut spellings = vec![String::new()];
        for letter in prefix.chars() {
            let mut cases = vec![letter.to_ascii_uppercase(), letter.to_ascii_lowercase()];
            cases.dedup();
            for start in std::mem::take(&mut spellings) {
                for longer in cases.iter().map(|case| format!("{start}{case}")) {
                    if any.exists([&longer, &format!("{longer}{LAST}")])? {
                        spellings.push(longer);
                    }
                }
            }
        }
        Ok(spellings)
    }

    fn named(&self, prefix: &str) -> Result<Vec<Hit>> {
        let names = [prefix, &format!("{prefix}{LAST}")];
        let matching = "devices INDEXED BY devices_by_name
                        WHERE name >= :name COLLATE NOCASE AND name < :name_end COLLATE NOCASE";
        let bounds = [(":name", names[0]), (":name_end", names[1])];
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {matching} LIMIT {SORTED_NAMES})");
        match self.select(&sql, &bounds, |mut row| row.get())?[..] {
            [0] => return Ok(Vec::new()),
            [SORTED_NAMES] => {
                let near =
                    List { limit: LIKELY_WITHIN, conditions: self.conditions.clone(), ..*self };
                let near = near.between("", &LAST.to_string(), None)?;
                let end = near.last().map_or_else(String::new, |(id, _)| format!("{id}\u{1}"));
                let hits = self.between("", &end, Some(names))?;
                if hits.len() == self.limit || near.len() < LIKELY_WITHIN {
                    return Ok(hits);
                }
            }
            _ => {}
        }
        let conditions = self.clauses(|column| if column == "state" { "+s" } else { "+d" });
        let joins = match conditions.is_empty() {
            true => "",
            false => "CROSS JOIN devices d USING (key) CROSS JOIN device_status s USING (key)",
        };
        let sql = format!(
            "SELECT m.id, m.key FROM (SELECT id, key FROM {matching} AND id > :after ORDER BY id LIMIT -1) m
             {joins} WHERE 1 {conditions} ORDER BY m.id LIMIT :limit"
        );
        self.select(&sql, &bounds, hit)
    }

    /// Ids from `from` on and below `to`, and with `names` only those with a name between the two.
    fn between(&self, from: &str, to: &str, names: Option<[&str; 2]>) -> Result<Vec<Hit>> {
        let (lower, from) = if from > self.after { (">=", from) } else { (">", self.after) };
        let mut bounds = vec![(":from", from), (":to", to)];
        bounds.extend([":name", ":name_end"].into_iter().zip(names.into_iter().flatten()));
        let by_name = names.map_or(
            "",
            |_| "AND +d.name >= :name COLLATE NOCASE AND +d.name < :name_end COLLATE NOCASE",
        );
        let leader = self.leader()?;
        let (tables, id, conditions) = match leader {
            None => (
                format!(
                    "{CLASSES} CROSS JOIN device_status s INDEXED BY device_status_by_class
                         ON s.class = n.class AND s.state = n.state
                     LEFT JOIN devices d ON d.key = s.key"
                ),
                "s.device_id",
                self.class_clauses(),
            ),
            Some("state") => (
                "device_status s LEFT JOIN devices d ON d.key = s.key".to_owned(),
                "s.device_id",
                self.clauses(|column| if column == "state" { "s" } else { "+d" }),
            ),
            Some(leader) => (
                "devices d LEFT JOIN device_status s ON s.key = d.key".to_owned(),
                "d.id",
                self.clauses(|column| match column {
                    "state" => "+s",
                    _ if column == leader => "d",
                    _ => "+d",
                }),
            ),
        };
        let key = if id == "d.id" { "d.key" } else { "s.key" };
        let sql = format!(
            "SELECT {id}, {key} FROM {tables}
             WHERE {id} {lower} :from AND {id} < :to {conditions} {by_name} ORDER BY {id} LIMIT :limit"
        );
        self.select(&sql, &bounds, hit)
    }

    /// The column whose index to walk, or `None` to merge classes.
    fn leader(&self) -> Result<Option<&'static str>> {
        let (first, value) = match self.conditions[..] {
            [] => return Ok(Some("id")),
            [(only, _)] | [(only @ ("id" | "parent"), _), ..] => return Ok(Some(only)),
            [first, ..] => first,
        };
        let size = |list: &List<'_>| -> Result<(f64, f64)> {
            let sql = format!(
                "SELECT total(1), total(devices) FROM {CLASSES} WHERE 1 {}",
                list.class_clauses()
            );
            Ok(list.select(&sql, &[], |mut row| Ok((row.get()?, row.get()?)))?[0])
        };
        let (classes, matching) = size(self)?;
        // A merge costs a seek for each class, and a walk a row for each device that it passes.
        if classes <= 4.0 * self.limit.max(100) as f64 {
            return Ok(None);
        }
        let (_, walked) = size(&List { conditions: vec![(first, value)], ..*self })?;
        Ok((self.limit as f64 * walked / matching * 10.0 < classes).then_some(first))
    }

    fn class_clauses(&self) -> String {
        self.clauses(|column| if column == "state" { "n" } else { "c" })
    }

    /// A table that is named with a `+` lends no index.
    fn clauses(&self, table_of: impl Fn(&str) -> &'static str) -> String {
        let clause =
            |(column, _): &(&str, _)| format!(" AND {}.{column} = :{column}", table_of(column));
        self.conditions.iter().map(clause).collect()
    }

    /// Binds whichever of the conditions, `more`, `:after` and `:limit` the statement names.
    fn select<T>(
        &self,
        sql: &str,
        more: &[(&str, &str)],
        read: impl Fn(Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let conditions: Vec<_> =
            self.conditions.iter().map(|(name, it)| (format!(":{name}"), it)).collect();
        let limit = self.limit as i64;
        let mut values: Vec<(&str, &dyn ToSql)> = vec![(":after", &self.after), (":limit", &limit)];
        values.extend(conditions.iter().map(|(name, it)| (name.as_str(), it as &dyn ToSql)));
        values.extend(more.iter().map(|(name, it)| (*name, it as &dyn ToSql)));
        values.retain(|(name, _)| sql.contains(name));
        all(self.db, sql, &*values, read)
    }
}

fn hit(mut row: Columns<'_>) -> Result<Hit> {
    Ok((row.get()?, row.get()?))
}

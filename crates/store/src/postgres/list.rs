//! A page of a filtered list, in order of id. PostgreSQL's planner chooses the way.

use stillup_presence::{Facts, Scope};

use super::Session;
use crate::DeviceFilter;
use crate::query::LAST;
use crate::sql::rows::{self, Columns, DEVICES};
use crate::sql::{Result, params};

pub fn devices(session: &Session, scope: &Scope, filter: &DeviceFilter) -> Result<Vec<Facts>> {
    let id = if filter.state.is_some() && filter.parent.is_none() { "s.device_id" } else { "d.id" };
    let mut sql = format!("{DEVICES} WHERE {id} > ?");
    let mut values = Vec::from(params![filter.after.as_deref().unwrap_or_default()]);
    for (column, value) in filter.conditions(scope) {
        sql += &format!(" AND {}.{column} = ?", if column == "state" { "s" } else { "d" });
        values.push(value.into());
    }
    let prefix = filter.prefix.as_deref().map(str::to_ascii_lowercase);
    let bounds = prefix.map(|prefix| (format!("{prefix}{LAST}"), prefix));
    if let Some((to, from)) = &bounds {
        sql += " AND (lower(d.id) BETWEEN ? AND ? OR lower(name) BETWEEN ? AND ?)";
        values.extend(params![from, to, from, to]);
    }
    let found =
        session.query_afresh(&format!("{sql} ORDER BY {id} LIMIT {}", filter.limit), &values)?;
    found.iter().map(|row| rows::facts(Columns::of(row))).collect()
}

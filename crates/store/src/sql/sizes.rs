//! Keeps count of the bytes that each tenant's records take.

use std::collections::BTreeMap;

use super::received::NewRecords;
use super::{Db, Result, all, execute_for_each, params};

/// For a row's other columns, and its index.
const ROW_BYTES: i64 = 64;

#[derive(Clone, Copy)]
pub enum Records {
    Readings,
    Observations,
}

/// What one transaction changes. It is written once and in order of tenant, so that two
/// transactions never wait for each other.
#[derive(Default)]
pub struct SizeChanges(BTreeMap<String, i64>);

impl Records {
    pub fn table(self) -> &'static str {
        match self {
            Self::Readings => "readings",
            Self::Observations => "observations",
        }
    }

    /// Of a row, in SQL.
    pub fn size(self) -> String {
        let text = match self {
            Self::Readings => "json",
            Self::Observations => "fault_detail",
        };
        format!("CAST({ROW_BYTES} + coalesce(octet_length({text}), 0) AS BIGINT)")
    }
}

impl SizeChanges {
    pub fn of(new: &NewRecords<'_>) -> Self {
        let readings = new.readings.iter().map(|(it, _)| (&*it.tenant, it.values.len()));
        let details = new
            .observations
            .iter()
            .map(|it| (&*it.tenant, it.fault.as_ref().map_or(0, |it| it.detail.len())));
        let mut sizes = BTreeMap::<&str, i64>::new();
        for (tenant, bytes) in readings.chain(details) {
            *sizes.entry(tenant).or_default() += ROW_BYTES + bytes as i64;
        }
        Self(sizes.into_iter().map(|(tenant, bytes)| (tenant.to_owned(), bytes)).collect())
    }

    /// Deletes the rows for which `condition` holds, and returns their ids.
    pub fn delete(
        &mut self,
        db: Db<'_>,
        records: Records,
        condition: &str,
        values: [i64; 2],
    ) -> Result<Vec<i64>> {
        let sql = format!(
            "DELETE FROM {} WHERE {condition} RETURNING id, tenant, {}",
            records.table(),
            records.size()
        );
        let rows =
            all(db, &sql, values, |mut row| Ok((row.get()?, row.get()?, row.get::<i64>()?)))?;
        let count = |(id, tenant, bytes)| {
            *self.0.entry(tenant).or_default() -= bytes;
            id
        };
        Ok(rows.into_iter().map(count).collect())
    }

    pub fn write(self, db: Db<'_>) -> Result<()> {
        let sql = "INSERT INTO record_sizes VALUES (?1, ?2)
                   ON CONFLICT (tenant) DO UPDATE SET bytes = record_sizes.bytes + ?2";
        execute_for_each(db, sql, self.0.iter().map(|(tenant, bytes)| params![tenant, *bytes]))
    }
}

pub fn by_tenant(db: Db<'_>) -> Result<BTreeMap<String, u64>> {
    let sql = "SELECT tenant, bytes FROM record_sizes WHERE bytes > 0";
    let rows =
        all(db, sql, params![], |mut row| Ok((row.get()?, row.get::<i64>()?.unsigned_abs())));
    rows.map(BTreeMap::from_iter)
}

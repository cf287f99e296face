//! The store in one SQLite file: one writer, and a few readers that never wait for it.

mod alerts;
pub mod backup;
pub mod credentials;
mod history;
mod list;
mod open;
mod read;
mod readings;
mod rows;
mod trends;
mod write;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use rusqlite::Connection;
use stillup_presence::{Counts, DeviceKey, Facts, Scope, Spell};
use stillup_protocol::{DeviceConfig, DeviceId};
use tokio::sync::Mutex;

use crate::{Batch, DeviceFilter, FeedEntry, Period, Result, Resume, Store, StoreError};

const FILE: &str = "stillup.db";
const READERS: usize = 3;

type Shared = Arc<Mutex<Connection>>;

pub struct SqliteStore {
    readers: Vec<Shared>,
    next_reader: AtomicUsize,
    // Closed after the readers, so that it can fold the write-ahead log into the database.
    writer: Shared,
    _lock: Option<File>,
}

impl SqliteStore {
    /// Creates or migrates the database in `directory`, which this process then has to itself.
    pub fn open(directory: &Path) -> Result<Self> {
        let lock = open::lock(directory)?;
        let path = directory.join(FILE);
        let share = |connection| Arc::new(Mutex::new(connection));
        let writer = share(open::writer(&path)?);
        let readers =
            (0..READERS).map(|_| open::reader(&path).map(share)).collect::<Result<_>>()?;
        Ok(Self { readers, next_reader: AtomicUsize::new(0), writer, _lock: Some(lock) })
    }

    /// Beside a running aggregator, and without changing anything. `None` if there is no database.
    pub fn open_read_only(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let reader = Arc::new(Mutex::new(open::current_reader(&path)?));
        let readers = vec![reader.clone(); READERS];
        Ok(Some(Self { readers, next_reader: AtomicUsize::new(0), writer: reader, _lock: None }))
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let idle = self.readers.iter().find(|reader| reader.try_lock().is_ok());
        let next = || &self.readers[self.next_reader.fetch_add(1, Ordering::Relaxed) % READERS];
        run(idle.unwrap_or_else(next), query).await
    }
}

async fn run<T: Send + 'static>(
    connection: &Shared,
    work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    let mut connection = connection.clone().lock_owned().await;
    match tokio::task::spawn_blocking(move || work(&mut connection)).await {
        Ok(result) => result.map_err(failed),
        Err(error) => Err(StoreError::Database(error.to_string())),
    }
}

fn failed(error: rusqlite::Error) -> StoreError {
    StoreError::Database(error.to_string())
}

#[async_trait]
impl Store for SqliteStore {
    async fn resume(&self) -> Result<Resume> {
        self.read(|db| read::resume(db)).await
    }

    async fn commit(&self, batch: Arc<Batch>) -> Result<()> {
        run(&self.writer, move |db| write::commit(db, &batch)).await
    }

    async fn devices(&self, scope: &Scope, filter: DeviceFilter) -> Result<Vec<Facts>> {
        let scope = scope.clone();
        self.read(move |db| list::devices(&*db.transaction()?, &scope, &filter)).await
    }

    async fn devices_after(&self, after: DeviceKey, limit: usize) -> Result<Vec<Facts>> {
        self.read(move |db| read::devices_after(db, after, limit)).await
    }

    async fn tenant_counts(&self) -> Result<BTreeMap<String, Counts>> {
        self.read(|db| read::tenant_counts(db)).await
    }

    async fn devices_by_id(&self, scope: &Scope, ids: Vec<String>) -> Result<Vec<Facts>> {
        let scope = scope.clone();
        self.read(move |db| read::devices_by_id(db, &scope, &ids)).await
    }

    async fn counts(&self, scope: &Scope) -> Result<Counts> {
        let scope = scope.clone();
        self.read(move |db| read::counts(db, &scope)).await
    }

    async fn history(&self, key: DeviceKey, before: i64, limit: usize) -> Result<Vec<FeedEntry>> {
        self.read(move |db| read::history(db, key, before, limit)).await
    }

    async fn feed(&self, scope: &Scope, after: i64, limit: usize) -> Result<Vec<FeedEntry>> {
        let scope = scope.clone();
        self.read(move |db| read::feed(db, &scope, after, limit)).await
    }

    async fn feed_end(&self) -> Result<i64> {
        self.read(|db| read::feed_end(db)).await
    }

    async fn cursor(&self, follower: &'static str) -> Result<i64> {
        self.read(move |db| read::cursor(db, follower)).await
    }

    async fn save_cursor(&self, follower: &'static str, id: i64) -> Result<()> {
        run(&self.writer, move |db| write::save_cursor(db, follower, id)).await
    }

    async fn spells(&self, period: Period, limit: usize) -> Result<Vec<Spell>> {
        self.read(move |db| read::spells(db, period, limit)).await
    }

    async fn configs(&self, after: String, limit: usize) -> Result<Vec<(DeviceId, DeviceConfig)>> {
        self.read(move |db| read::configs(db, &after, limit)).await
    }
}

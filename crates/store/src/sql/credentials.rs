//! Tokens and devices' secrets. With SQLite they are in a file apart: commands change it while the
//! aggregator runs, and restoring the facts must not bring back what was revoked.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::Connection;
use stillup_presence::Scope;
use stillup_protocol::{DeviceId, Timestamp};

use super::{Db, Result, Work, all, execute, number, params};
use crate::keyring::{Hash, hash};
use crate::sqlite::open;
use crate::{Keyring, Role, SqlStore, Token, new_secret};

pub(crate) const FILE: &str = "credentials.db";
const MIGRATIONS: &[&str] = &[include_str!("../sqlite/credentials_1.sql")];
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Credentials {
    place: Place,
    /// With the version at which it was read.
    known: Mutex<(i64, Arc<Keyring>)>,
}

enum Place {
    File(Mutex<Connection>),
    Database(SqlStore),
}

impl Credentials {
    pub fn open(directory: &Path) -> crate::Result<Self> {
        open::make_directory(directory)?;
        let place = Place::File(open::migrated(&directory.join(FILE), MIGRATIONS)?.into());
        Ok(Self { place, known: Mutex::new((-1, Arc::default())) })
    }

    /// Those in a store on PostgreSQL.
    pub async fn within(store: &SqlStore) -> crate::Result<Self> {
        let store = SqlStore { lease: None, ..store.clone() };
        let known = store.read(|db| Ok((version(db)?, Arc::new(read(db)?)))).await?;
        Ok(Self { place: Place::Database(store), known: known.into() })
    }

    /// A file's as they are now, and a database's as of the last [`Credentials::current`]. It is the
    /// same `Arc` until they change.
    pub fn keyring(&self) -> crate::Result<Arc<Keyring>> {
        let mut known = lock(&self.known);
        if let Place::File(db) = &self.place
            && let Some(changed) = read_since(Db::Sqlite(&lock(db)), known.0)?
        {
            *known = changed;
        }
        Ok(known.1.clone())
    }

    /// While a database is away, the last that were read stay in force.
    pub async fn current(&self) -> crate::Result<Arc<Keyring>> {
        if let Place::Database(store) = &self.place {
            let since = lock(&self.known).0;
            let changed = store.read(move |db| read_since(db, since));
            if let Ok(Ok(Some(changed))) = tokio::time::timeout(PATIENCE, changed).await {
                // A slower reader must not bring back what a quicker one saw revoked.
                let mut known = lock(&self.known);
                if known.0 == since || known.0 < changed.0 {
                    *known = changed;
                }
            }
        }
        self.keyring()
    }

    /// Returns the secret, which cannot be had again.
    pub async fn create_token(
        &self,
        scope: Scope,
        role: Role,
        note: Option<String>,
        now: Timestamp,
    ) -> crate::Result<String> {
        let secret = new_secret("stu");
        let hash = hash(secret.as_bytes());
        let sql = "INSERT INTO tokens (hash, tenant, role, note, created) VALUES (?, ?, ?, ?, ?)";
        self.write(move |db| {
            execute(db, sql, params![&hash[..], scope.tenant(), role.as_str(), &note, now.0])
        })
        .await?;
        Ok(secret)
    }

    /// False if there is none.
    pub async fn revoke_token(&self, id: i64, now: Timestamp) -> crate::Result<bool> {
        let sql = "UPDATE tokens SET revoked = coalesce(revoked, ?) WHERE id = ?";
        self.write(move |db| execute(db, sql, [now.0, id])).await
    }

    /// Returns a new secret. Any earlier one stops working.
    pub async fn enrol(&self, device: DeviceId, now: Timestamp) -> crate::Result<String> {
        let secret = new_secret("std");
        let hash = hash(secret.as_bytes());
        let sql = "INSERT INTO device_secrets VALUES (?1, ?2, ?3, NULL)
                   ON CONFLICT (device_id) DO UPDATE SET hash = ?2, created = ?3, revoked = NULL";
        self.write(move |db| execute(db, sql, params![device.as_str(), &hash[..], now.0])).await?;
        Ok(secret)
    }

    /// False if it is not enrolled.
    pub async fn revoke_device(&self, device: DeviceId, now: Timestamp) -> crate::Result<bool> {
        let sql = "UPDATE device_secrets SET revoked = coalesce(revoked, ?) WHERE device_id = ?";
        self.write(move |db| execute(db, sql, params![now.0, device.as_str()])).await
    }

    async fn write(&self, change: impl Work<usize>) -> crate::Result<bool> {
        let changed = match &self.place {
            Place::File(db) => {
                // Only other connections change its version.
                let mut known = lock(&self.known);
                known.0 = -1;
                change(Db::Sqlite(&lock(db)))?
            }
            Place::Database(store) => {
                let sql = "UPDATE counters SET value = value + 1 WHERE name = 'credentials'";
                store.write(|db| execute(db, sql, params![]).and_then(|_| change(db))).await?
            }
        };
        Ok(changed > 0)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn version(db: Db<'_>) -> Result<i64> {
    let sql =
        db.either("PRAGMA data_version", "SELECT value FROM counters WHERE name = 'credentials'");
    number(db, sql, params![])
}

fn read_since(db: Db<'_>, known: i64) -> Result<Option<(i64, Arc<Keyring>)>> {
    let version = version(db)?;
    (version != known).then(|| Ok((version, read(db)?.into()))).transpose()
}

fn read(db: Db<'_>) -> Result<Keyring> {
    let tokens = all(
        db,
        "SELECT hash, id, tenant, role, note, created, revoked FROM tokens",
        params![],
        |mut row| {
            let (hash, id) = (row.get::<Hash>()?, row.get()?);
            let scope = row.get::<Option<Arc<str>>>()?.map_or(Scope::All, Scope::Tenant);
            Ok((
                hash,
                Token {
                    id,
                    scope,
                    role: row.word()?,
                    note: row.get()?,
                    created: Timestamp(row.get()?),
                    revoked: row.optional(Timestamp)?,
                },
            ))
        },
    )?;
    let sql = "SELECT device_id, CASE WHEN revoked IS NULL THEN hash END FROM device_secrets";
    let devices = all(db, sql, params![], |mut row| Ok((row.get()?, row.get()?)))?;
    Ok(Keyring { tokens: tokens.into_iter().collect(), devices: devices.into_iter().collect() })
}

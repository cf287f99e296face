//! Tokens and devices' secrets, in a file apart: commands change it while the aggregator runs, and
//! restoring the facts must not bring back what was revoked.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, params};
use stillup_presence::Scope;
use stillup_protocol::{DeviceId, Timestamp};

use super::read::{all, number};
use super::{failed, open};
use crate::keyring::{Hash, hash};
use crate::{Keyring, Result, Role, Token, new_secret};

pub(super) const FILE: &str = "credentials.db";
const MIGRATIONS: &[&str] = &[include_str!("credentials_1.sql")];

pub struct Credentials(Mutex<Inner>);

struct Inner {
    db: Connection,
    /// As read at this `data_version`, which only other connections change.
    keyring: Option<(i64, Arc<Keyring>)>,
}

impl Credentials {
    pub fn open(directory: &Path) -> Result<Self> {
        open::make_directory(directory)?;
        let db = open::migrated(&directory.join(FILE), MIGRATIONS)?;
        Ok(Self(Mutex::new(Inner { db, keyring: None })))
    }

    /// As they are now. It is the same `Arc` until they change.
    pub fn keyring(&self) -> Result<Arc<Keyring>> {
        let inner = &mut *self.lock();
        let version = number(&inner.db, "PRAGMA data_version", []).map_err(failed)?;
        if let Some((_, keyring)) = inner.keyring.as_ref().filter(|(known, _)| *known == version) {
            return Ok(keyring.clone());
        }
        Ok(inner.keyring.insert((version, read(&inner.db).map_err(failed)?.into())).1.clone())
    }

    /// Returns the secret, which cannot be had again.
    pub fn create_token(
        &self,
        scope: &Scope,
        role: Role,
        note: Option<&str>,
        now: Timestamp,
    ) -> Result<String> {
        let (secret, sql) =
            (new_secret("stu"), "INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, NULL)");
        self.write(
            sql,
            params![hash(secret.as_bytes()), scope.tenant(), role.as_str(), note, now.0],
        )
        .map(|_| secret)
    }

    /// False if there is none.
    pub fn revoke_token(&self, id: i64, now: Timestamp) -> Result<bool> {
        self.write("UPDATE tokens SET revoked = coalesce(revoked, ?) WHERE id = ?", [now.0, id])
    }

    /// Returns a new secret. Any earlier one stops working.
    pub fn enrol(&self, device: &DeviceId, now: Timestamp) -> Result<String> {
        let (secret, sql) =
            (new_secret("std"), "REPLACE INTO device_secrets VALUES (?, ?, ?, NULL)");
        self.write(sql, params![device.as_str(), hash(secret.as_bytes()), now.0]).map(|_| secret)
    }

    /// False if it is not enrolled.
    pub fn revoke_device(&self, device: &DeviceId, now: Timestamp) -> Result<bool> {
        self.write(
            "UPDATE device_secrets SET revoked = coalesce(revoked, ?) WHERE device_id = ?",
            params![now.0, device.as_str()],
        )
    }

    fn write(&self, sql: &str, values: impl rusqlite::Params) -> Result<bool> {
        let mut inner = self.lock();
        inner.keyring = None;
        Ok(inner.db.execute(sql, values).map_err(failed)? > 0)
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read(db: &Connection) -> rusqlite::Result<Keyring> {
    let tokens = all(
        db,
        "SELECT hash, id, tenant, role, note, created, revoked FROM tokens",
        [],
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
    let sql = "SELECT device_id, iif(revoked IS NULL, hash, NULL) FROM device_secrets";
    let devices = all(db, sql, [], |mut row| Ok((row.get()?, row.get()?)))?;
    Ok(Keyring { tokens: tokens.into_iter().collect(), devices: devices.into_iter().collect() })
}

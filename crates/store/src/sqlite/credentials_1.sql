-- Times are milliseconds since 1970. A revoked row stays, so that its absence opens nothing.

CREATE TABLE tokens (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    hash    BLOB NOT NULL UNIQUE,
    tenant  TEXT, -- NULL: all of them
    role    TEXT NOT NULL,
    note    TEXT,
    created INTEGER NOT NULL,
    revoked INTEGER
);

CREATE TABLE device_secrets (
    device_id TEXT PRIMARY KEY,
    hash      BLOB NOT NULL,
    created   INTEGER NOT NULL,
    revoked   INTEGER
) WITHOUT ROWID;

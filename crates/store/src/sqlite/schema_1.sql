-- Times are milliseconds: since 1970, or of listening time where a comment says so.

CREATE TABLE store (id TEXT NOT NULL);
INSERT INTO store VALUES (lower(hex(randomblob(4))));

CREATE TABLE shards (
    shard      INTEGER PRIMARY KEY,
    last_batch INTEGER NOT NULL,
    last_key   INTEGER NOT NULL,
    listened   INTEGER NOT NULL, -- listening time
    wall       INTEGER NOT NULL,
    exact      INTEGER NOT NULL
);

CREATE TABLE devices (
    key            INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    name           TEXT,
    tenant         TEXT NOT NULL,
    region         TEXT,
    type           TEXT,
    profile        TEXT NOT NULL,
    parent         TEXT,
    period         INTEGER,
    config_version INTEGER NOT NULL
);
CREATE INDEX devices_by_tenant ON devices (tenant, id);
CREATE INDEX devices_by_region ON devices (region, id) WHERE region IS NOT NULL;
CREATE INDEX devices_by_type ON devices (type, id) WHERE type IS NOT NULL;
CREATE INDEX devices_by_parent ON devices (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX devices_by_name ON devices (name COLLATE NOCASE, id) WHERE name IS NOT NULL;
CREATE INDEX devices_with_config ON devices (id) WHERE config_version > 0;

-- Each combination that devices have had. '' stands for none.
CREATE TABLE classes (
    class  INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    region TEXT NOT NULL,
    type   TEXT NOT NULL,
    UNIQUE (tenant, region, type)
);
CREATE INDEX classes_by_region ON classes (region);

CREATE TABLE device_status (
    key                INTEGER PRIMARY KEY,
    device_id          TEXT NOT NULL,
    tenant             TEXT NOT NULL,
    class              INTEGER NOT NULL,
    state              TEXT NOT NULL,
    offline_reason     TEXT,
    version            INTEGER NOT NULL DEFAULT 0,
    state_changed      INTEGER NOT NULL DEFAULT 0,
    last_seen          INTEGER,
    heard              INTEGER NOT NULL DEFAULT 0, -- listening time
    late               INTEGER NOT NULL DEFAULT 0,
    will               INTEGER,                    -- listening time
    not_before         INTEGER NOT NULL DEFAULT 0, -- listening time
    graced             INTEGER NOT NULL DEFAULT 0,
    watched_at         INTEGER NOT NULL DEFAULT 0, -- listening time
    signs              INTEGER NOT NULL DEFAULT 0,
    declared_period    INTEGER,
    held_period        INTEGER,
    acked_version      INTEGER NOT NULL DEFAULT 0,
    period             INTEGER NOT NULL DEFAULT 0,
    timeout            INTEGER NOT NULL DEFAULT 0,
    losses             BLOB,
    firmware           TEXT,
    rssi               INTEGER,
    fault              TEXT,
    fault_detail       TEXT,
    backlog            INTEGER NOT NULL DEFAULT 0,
    dropped            INTEGER NOT NULL DEFAULT 0,
    duplicate_identity INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX device_status_by_state ON device_status (state, device_id);
CREATE INDEX device_status_by_class ON device_status (class, state, device_id);

-- Kept by triggers, so that a count costs the same for any fleet and cannot drift.
CREATE TABLE counts (
    tenant  TEXT NOT NULL,
    state   TEXT NOT NULL,
    devices INTEGER NOT NULL,
    PRIMARY KEY (tenant, state)
) WITHOUT ROWID;

CREATE TABLE class_counts (
    class   INTEGER NOT NULL,
    state   TEXT NOT NULL,
    devices INTEGER NOT NULL,
    PRIMARY KEY (class, state)
) WITHOUT ROWID;

CREATE VIEW states (state) AS VALUES ('INACTIVE'), ('ONLINE'), ('RECOVERING'), ('OFFLINE');

CREATE TRIGGER count_class AFTER INSERT ON classes BEGIN
    INSERT INTO class_counts SELECT new.class, state, 0 FROM states;
    INSERT OR IGNORE INTO counts SELECT new.tenant, state, 0 FROM states;
END;
CREATE TRIGGER count_new AFTER INSERT ON device_status BEGIN
    UPDATE counts SET devices = devices + 1 WHERE tenant = new.tenant AND state = new.state;
    UPDATE class_counts SET devices = devices + 1 WHERE class = new.class AND state = new.state;
END;
CREATE TRIGGER count_removed AFTER DELETE ON device_status BEGIN
    UPDATE counts SET devices = devices - 1 WHERE tenant = old.tenant AND state = old.state;
    UPDATE class_counts SET devices = devices - 1 WHERE class = old.class AND state = old.state;
END;
CREATE TRIGGER count_moved AFTER UPDATE OF state, class ON device_status BEGIN
    UPDATE counts SET devices = devices - 1 WHERE tenant = old.tenant AND state = old.state;
    UPDATE class_counts SET devices = devices - 1 WHERE class = old.class AND state = old.state;
    UPDATE counts SET devices = devices + 1 WHERE tenant = new.tenant AND state = new.state;
    UPDATE class_counts SET devices = devices + 1 WHERE class = new.class AND state = new.state;
END;

-- The feed. Its rows outlive their device, so that it has no gaps.
CREATE TABLE transitions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    key        INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    device_id  TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    region     TEXT,
    parent     TEXT,
    at         INTEGER NOT NULL,
    from_state TEXT NOT NULL,
    to_state   TEXT NOT NULL,
    event      TEXT NOT NULL,
    reason     TEXT,
    last_seen  INTEGER,
    timeout    INTEGER NOT NULL,
    UNIQUE (key, version)
);
-- It covers all that availability reads.
CREATE INDEX transitions_by_time ON transitions (key, at, version, to_state, reason, last_seen, timeout);

CREATE TABLE cursors (follower TEXT PRIMARY KEY, id INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO cursors VALUES ('incidents', 0), ('mqtt', 0);

CREATE TABLE spells (began INTEGER NOT NULL, ended INTEGER NOT NULL);
CREATE INDEX spells_by_end ON spells (ended);

CREATE TABLE readings (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    key       INTEGER NOT NULL,
    device_id TEXT NOT NULL,
    tenant    TEXT NOT NULL,
    at        INTEGER NOT NULL,
    uncertain INTEGER NOT NULL,
    json      TEXT NOT NULL,
    kept      INTEGER NOT NULL -- 0: only until it is published
);
CREATE INDEX readings_by_device ON readings (key, at) WHERE kept;

CREATE TABLE observations (
    id           INTEGER PRIMARY KEY,
    key          INTEGER NOT NULL,
    tenant       TEXT NOT NULL,
    at           INTEGER NOT NULL,
    uncertain    INTEGER NOT NULL,
    event        TEXT NOT NULL,
    fault        TEXT,
    fault_detail TEXT
);
CREATE INDEX observations_by_device ON observations (key, at);

-- ONLINE devices in each minute in which they changed. The tenant '' stands for all.
CREATE TABLE online_counts (
    tenant TEXT NOT NULL,
    minute INTEGER NOT NULL,
    last   INTEGER NOT NULL,
    least  INTEGER NOT NULL,
    PRIMARY KEY (tenant, minute)
) WITHOUT ROWID;

-- By minute first, so that writing only appends.
CREATE TABLE link_samples (
    minute  INTEGER NOT NULL,
    key     INTEGER NOT NULL,
    rssi    INTEGER,
    backlog INTEGER NOT NULL,
    PRIMARY KEY (minute, key)
) WITHOUT ROWID;

-- The records already stored, as exact ranges of sequence numbers.
CREATE TABLE received (
    gateway INTEGER NOT NULL,
    boot    INTEGER NOT NULL,
    first   INTEGER NOT NULL,
    last    INTEGER NOT NULL,
    PRIMARY KEY (gateway, boot, first)
) WITHOUT ROWID;

-- Single numbers that must outlive the rows they tell of.
CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE incidents (
    id        INTEGER PRIMARY KEY,
    kind      TEXT NOT NULL,
    tenant    TEXT,
    device_id TEXT,
    in_group  INTEGER,
    closed    INTEGER,
    settled   INTEGER NOT NULL,
    json      TEXT NOT NULL
);
CREATE INDEX incidents_by_device ON incidents (device_id);
CREATE INDEX incidents_by_group ON incidents (in_group);
CREATE INDEX incidents_unsettled ON incidents (in_group) WHERE NOT settled;
CREATE INDEX incidents_settled ON incidents (closed) WHERE settled;

CREATE TABLE windows (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant    TEXT NOT NULL,
    device_id TEXT,
    region    TEXT,
    began     INTEGER NOT NULL,
    until     INTEGER,
    note      TEXT
);

-- The outbox. A notice is deleted once its delivery is sent or has failed.
CREATE TABLE notices (
    id       INTEGER PRIMARY KEY,
    notifier TEXT NOT NULL,
    delivery INTEGER,
    json     TEXT NOT NULL
);
CREATE INDEX notices_by_delivery ON notices (delivery, notifier);

CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    notifier     TEXT NOT NULL,
    notices      INTEGER NOT NULL,
    created      INTEGER NOT NULL,
    state        TEXT NOT NULL,
    attempts     INTEGER NOT NULL,
    last_attempt INTEGER,
    next_attempt INTEGER,
    error        TEXT
);
CREATE INDEX deliveries_by_notifier ON deliveries (notifier, state, notices);

CREATE TRIGGER delivery_ended AFTER UPDATE OF state ON deliveries WHEN new.state <> 'pending' BEGIN
    DELETE FROM notices WHERE delivery = new.id;
END;

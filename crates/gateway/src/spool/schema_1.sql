CREATE TABLE saved (
    dropped        INTEGER NOT NULL,
    server_time    INTEGER,
    config_version INTEGER NOT NULL,
    config_period  INTEGER
);
INSERT INTO saved VALUES (0, NULL, 0, NULL);

-- One row for each run of the agent that has records here, in the order that they ran.
CREATE TABLE boots (
    number  INTEGER PRIMARY KEY,
    id      INTEGER NOT NULL UNIQUE,
    clock   INTEGER NOT NULL, -- runs within one start of the machine share a monotonic clock
    epoch   INTEGER,          -- server time at which that clock was 0, if it was ever learnt
    last_up INTEGER NOT NULL
);

-- In the order of replay: status changes first. The oldest readings are the first to be dropped.
CREATE TABLE records (
    is_reading INTEGER NOT NULL,
    boot       INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    up         INTEGER NOT NULL,
    entry      TEXT NOT NULL,
    PRIMARY KEY (is_reading, boot, seq)
) WITHOUT ROWID;

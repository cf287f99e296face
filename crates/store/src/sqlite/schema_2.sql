-- About what each tenant's readings and observations take.
CREATE TABLE record_sizes (tenant TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO record_sizes SELECT tenant, sum(bytes) FROM (
    SELECT tenant, 64 + octet_length(json) AS bytes FROM readings
    UNION ALL SELECT tenant, 64 + coalesce(octet_length(fault_detail), 0) FROM observations
) records GROUP BY tenant;

CREATE INDEX device_status_unreadable ON device_status (key) WHERE fault = 'unreadable_report';

-- When the range last grew, in days since 1970.
ALTER TABLE received ADD COLUMN day INTEGER NOT NULL DEFAULT 0;
UPDATE received SET day = unixepoch() / 86400;

-- Until when the count of flaps in an incident's JSON holds.
ALTER TABLE incidents ADD COLUMN flaps_until INTEGER;
CREATE INDEX incidents_with_flaps ON incidents (flaps_until) WHERE flaps_until IS NOT NULL;

-- Incidents whose alert a notifier gave up, until it is queued again.
CREATE TABLE undelivered (
    delivery INTEGER NOT NULL,
    incident INTEGER NOT NULL,
    notifier TEXT NOT NULL,
    PRIMARY KEY (delivery, incident)
) WITHOUT ROWID;

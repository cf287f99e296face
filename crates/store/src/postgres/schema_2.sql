-- Nodes of schema 1 go on running beside it. So it only adds, and it takes its locks in the order
-- in which their commits do.

-- About what each tenant's readings and observations take.
CREATE TABLE record_sizes (tenant TEXT COLLATE "C" PRIMARY KEY, bytes BIGINT NOT NULL);
INSERT INTO record_sizes SELECT tenant, sum(bytes) FROM (
    SELECT tenant, 64 + octet_length(json) AS bytes FROM readings
    UNION ALL SELECT tenant, 64 + coalesce(octet_length(fault_detail), 0) FROM observations
) records GROUP BY tenant;

CREATE INDEX device_status_unreadable ON device_status (key) WHERE fault = 'unreadable_report';

-- When the range last grew, in days since 1970.
ALTER TABLE received ADD COLUMN day BIGINT NOT NULL DEFAULT floor(extract(epoch FROM now()) / 86400);

-- Until when the count of flaps in an incident's JSON holds.
ALTER TABLE incidents ADD COLUMN flaps_until BIGINT;
CREATE INDEX ON incidents (flaps_until) WHERE flaps_until IS NOT NULL;

-- Incidents whose alert a notifier gave up, until it is queued again.
CREATE TABLE undelivered (
    delivery BIGINT NOT NULL,
    incident BIGINT NOT NULL,
    notifier TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (delivery, incident)
);

CREATE INDEX device_status_unreadable ON device_status (key) WHERE fault = 'unreadable_report';

-- Until when the count of flaps in an incident's JSON holds.
ALTER TABLE incidents ADD COLUMN flaps_until INTEGER;
CREATE INDEX incidents_with_flaps ON incidents (flaps_until) WHERE flaps_until IS NOT NULL;

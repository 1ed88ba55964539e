-- The increments view, and top_growth over it.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_growth;
SET search_path = state_growth, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE points (member int, hour timestamptz, points int, spent money, note text, PRIMARY KEY (member, hour));
CREATE TABLE other (LIKE points INCLUDING ALL);

-- One row, spelt in two ways and written from two time zones.
SELECT applied FROM increment('growth', 'a', 'points', '{"member": 1, "hour": "2026-07-01 10:00Z"}', '{"points": 5}');
SET timezone = 'Asia/Shanghai';
SELECT applied FROM increment('growth', 'b', 'points', '{"member": "1", "hour": "2026-07-01 18:00"}', '{"points": "6", "spent": "$1.50"}');
SET timezone = UTC;
SELECT count(*) FROM increment_batch('growth', 'points', '[
    {"key": "c", "match": {"member": 2, "hour": "2026-07-01 10:00Z"}, "deltas": {"points": 30}},
    {"key": "d", "match": {"member": 2, "hour": "2026-07-01 10:00Z"}, "deltas": {"points": -10}},
    {"key": "a", "match": {"member": 1, "hour": "2026-07-01 10:00Z"}, "deltas": {"points": 5}}]', ttl => '1000 years');
SELECT applied FROM increment('growth', 'e', 'other', '{"member": 1, "hour": "2026-07-01 10:00Z"}', '{"points": 99}');
SELECT applied FROM increment('growth', 'expired', 'points', '{"member": 3, "hour": "2026-07-01 10:00Z"}', '{"points": 99}', ttl => '1 ms');
SELECT once('growth', 'not an increment'), pg_sleep(0.01);

SELECT key, target, match, deltas, state, applied_at BETWEEN now() - interval '1 hour' AND now()
FROM increments WHERE scope = 'growth' ORDER BY key;

SELECT * FROM top_growth('points', 'points');
SELECT * FROM top_growth('points', 'points', '100000 years', 1);
SELECT * FROM top_growth('points', 'spent', NULL, NULL);
SELECT count(*) FROM top_growth('points', 'points', '1 ms');
SELECT top_growth('points', 'Points'); :code
SELECT top_growth('points', 'note'); :code

SET client_min_messages = warning;
DROP SCHEMA state_growth CASCADE;

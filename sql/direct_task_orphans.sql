-- Deleting a task's key by hand neither runs the task nor blocks its lane.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT count(*) FROM generate_series(1, 4) AS n, submit('orphans', 'a' || n, lane => 'a');
SELECT count(*) FROM submit('orphans', 'plain');
DELETE FROM keys WHERE scope = 'orphans' AND key IN ('a1', 'a2', 'plain');
SELECT pg_temp.taken('orphans');
SELECT pg_temp.taken('orphans');
SELECT key, state FROM pending WHERE scope = 'orphans' ORDER BY key;

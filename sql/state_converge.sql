-- converge and verify: a set of rows as a whole.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_converge;
SET search_path = state_converge, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE tags (article int, tag text, rank int, PRIMARY KEY (article, tag), UNIQUE (article, rank));
INSERT INTO tags VALUES (2, 'other', 1);

-- The counts are inserted, updated, unchanged and deleted.
\set first '[{"tag": "a", "rank": 1}, {"tag": "b", "rank": 2}, {"tag": "c", "rank": 3}]'
SELECT * FROM converge('tags', '{"article": 1}', :'first');
SELECT * FROM converge('tags', '{"article": 1}', :'first', '{tag}');
SELECT verify('tags', :'first', within => '{"article": 1}');

-- A new row takes the rank of one that goes, and a repeated row counts as unchanged.
\set second '[{"tag": "d", "rank": 1}, {"tag": "b", "rank": 9}, {"tag": "c", "article": "1"}, {"tag": "c"}]'
SELECT * FROM converge('tags', '{"article": 1}', :'second');
SELECT * FROM tags ORDER BY 1, 2;

SELECT verify('tags', :'second', NULL, '{"article": 1}');
SELECT verify('tags', '{"article": 1, "tag": "b"}');
SELECT verify('tags', '[]');
SELECT verify('tags', '[{"article": 1, "tag": "c"}, {"article": 1, "tag": "b", "rank": 2}]'); :code
SELECT verify('tags', '{"article": 1, "tag": "b", "rank": null}'); :code
SELECT verify('tags', '{"article": 1, "tag": "a"}'); :code
SELECT verify('tags', '[{"tag": "b"}]', within => '{"article": 1}'); :code
SELECT verify('tags', '[]', within => '{"article": 2}'); :code

-- Nothing that could empty a table by a slip.
SELECT converge('tags', '{}', '[]'); :code
SELECT converge('tags', '{"article": null}', '[]'); :code
SELECT converge('tags', '{"article": 1}', '{"tag": "a"}'); :code
SELECT converge('tags', '{"article": 1}', 'null'); :code
SELECT converge('tags', '{"article": 1}', '[{"tag": "a", "article": 2}]'); :code
SELECT converge('tags', '{"article": 1}', '[{"tag": "a"}, {"tag": "e", "rank": "x"}]'); :code
SELECT count(*) FROM tags;
SELECT * FROM converge('tags', '{"article": 1}', '[]');
TABLE tags;

-- A key apart from "within": a row moves in, and rows without a key go.
CREATE TABLE members (email text UNIQUE, team text, score numeric, note json);
INSERT INTO members VALUES ('a', 'red', 1.50), ('b', 'blue', 2), (NULL, 'red', 3), (NULL, 'blue', 4), ('c', 'red', 5), ('d', 'red', 6);
SELECT verify('members', '[{"email": "a"}, {"email": "c"}, {"email": "d"}]', '{email}', '{"team": "red"}'); :code
SELECT * FROM converge('members', '{"team": "red"}', '[{"email": "a"}, {"email": "b"}]', '{email}');
SELECT * FROM members ORDER BY score;
SELECT verify('members', '{"email": "a", "score": 1.5}', '{email}');
SELECT converge('members', '{"note": {}}', '[]', '{email}'); :code

-- verify only reads.
BEGIN READ ONLY;
SELECT verify('members', '{"email": "b", "team": "red"}', '{email}');
SELECT converge('tags', '{"article": 1}', '[]'); :code
ROLLBACK;

-- A large set, shifted by half.
CREATE FUNCTION span(low int, high int) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object('tag', i)) FROM generate_series(low, high) i
$$;
SELECT * FROM converge('tags', '{"article": 3}', span(1, 20000));
SELECT * FROM converge('tags', '{"article": 3}', span(10001, 30000));
SELECT verify('tags', span(10001, 30000), within => '{"article": 3}');

-- Many calls in one transaction keep only a few locks.
BEGIN;
SELECT sum(inserted) FROM generate_series(10, 20009) i, converge('tags', jsonb_build_object('article', i), '[{"tag": "a"}]');
SELECT count(*) < 50 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA state_converge CASCADE;

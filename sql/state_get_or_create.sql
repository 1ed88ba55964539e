-- get_or_create, with and without a unique index.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_get_or_create;
SET search_path = state_get_or_create, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE posts (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, slug text UNIQUE, title text,
    status text DEFAULT 'draft', meta json);

SELECT * FROM get_or_create('posts', '{"title": "x", "status": "draft"}', '{"meta": {"a": 1}, "title": "x"}');
SELECT * FROM get_or_create('posts', '{"title": "x", "status": "draft"}', '{"meta": {"a": 2}}');
SELECT * FROM get_or_create('posts', '{"slug": "y"}', NULL);
SELECT * FROM get_or_create('posts', '{"slug": "y"}');
SELECT last_value FROM posts_id_seq;

SELECT get_or_create('posts', '{"status": "draft"}'); :code
SELECT get_or_create('posts', '{"slug": "y", "title": "another"}'); :code
SELECT get_or_create('posts', '{"title": null}'); :code
SELECT get_or_create('posts', '{}'); :code
SELECT get_or_create('posts', '{"meta": {}}'); :code
SELECT get_or_create('posts', '{"slug": "y"}', '{"titel": "z"}'); :code
SELECT get_or_create('posts', '{"slug": "y"}', '{"slug": "z"}'); :code
SELECT get_or_create('posts', '{"slug": "y"}', '[]'); :code

BEGIN READ ONLY;
SELECT created FROM get_or_create('posts', '{"slug": "y"}');
SELECT get_or_create('posts', '{"slug": "z"}'); :code
ROLLBACK;

-- A transaction's own changes are no conflict.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT created FROM get_or_create('posts', '{"title": "own"}');
UPDATE posts SET status = 'live' WHERE title = 'own';
SELECT created, state->>'status' FROM get_or_create('posts', '{"title": "own"}');
COMMIT;

CREATE VIEW drafts AS SELECT title, status FROM posts WHERE status = 'draft';
SELECT * FROM get_or_create('drafts', '{"title": "through a view"}');
SELECT * FROM get_or_create('drafts', '{"title": "through a view"}');

-- A row that would not be found again is refused, as each retry would leave an orphan.
CREATE FUNCTION lower_title() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NEW.title = lower(NEW.title); RETURN NEW; END $$;
CREATE TRIGGER lower_title BEFORE INSERT ON posts FOR EACH ROW EXECUTE FUNCTION lower_title();
SELECT get_or_create('posts', '{"title": "Loud"}'); :code
SELECT count(*) FROM posts;

-- 100,000 creations in one transaction keep only a few locks.
CREATE TABLE names (name text);
CREATE INDEX ON names (name);
BEGIN;
SELECT count(*) FILTER (WHERE created) FROM generate_series(1, 101000) i, get_or_create('names', jsonb_build_object('name', i % 100000));
SELECT count(*) < 50 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA state_get_or_create CASCADE;

-- Partial, expression and deferrable indexes say which rows are the same.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_indexes;
SET search_path = state_indexes, idempotency;

-- A soft-deleted row matches nothing, and is neither updated nor deleted.
CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, team int DEFAULT 1, email text,
    logins int, deleted date);
CREATE UNIQUE INDEX live_email ON users (email) WHERE deleted IS NULL;
INSERT INTO users (email, logins, deleted) VALUES ('ann', 100, '2026-01-01'), ('bob', 100, '2026-01-01');
CREATE VIEW everyone AS SELECT email, logins, deleted IS NULL FROM users ORDER BY id;
SELECT * FROM put('users', '[{"email": "ann", "logins": 1}, {"email": "cy", "logins": 1}]', '{email}');
SELECT * FROM put('users', '[{"email": "ann", "logins": 2}, {"email": "cy", "logins": 1}]', '{email}');
SELECT * FROM increment('indexes', 'a', 'users', '{"email": "bob"}', '{"logins": 1}');
SELECT verify('users', '[{"email": "ann", "logins": 2}, {"email": "bob"}, {"email": "cy"}]', '{email}', '{"team": 1}');
SELECT * FROM converge('users', '{"team": 1}', '[{"email": "ann"}, {"email": "cy"}]', '{email}');
SELECT * FROM sync('users', $$SELECT 'ann' AS email$$, key_columns => '{email}', delete_within => 'true');
TABLE everyone;

-- An update may take a row out of the index.  A new row must be in it.
SELECT * FROM put('users', '{"email": "ann", "deleted": "2026-02-02"}', '{email}');
SELECT * FROM put('users', '{"email": "ann", "deleted": "2026-02-02"}', '{email}'); :code
SELECT * FROM sync('users', $$SELECT 'di' AS email, '2026-02-02' AS deleted$$, key_columns => '{email}', dry_run => true); :code
ALTER TABLE users ALTER deleted SET DEFAULT '2026-03-03';
SELECT * FROM increment('indexes', 'b', 'users', '{"email": "di"}', '{"logins": 1}'); :code
ALTER TABLE users ALTER deleted DROP DEFAULT;

-- One by one, these would be two rows.
SELECT * FROM put('users', '{"email": "di", "logins": 5}', '{email}');
SELECT * FROM put('users', '[{"email": "di", "deleted": "2026-02-02"}, {"email": "di", "logins": 9}]', '{email}'); :code
PREPARE leave_and_return(int) AS SELECT * FROM sync('users',
    $$SELECT * FROM (VALUES ('di', 9, NULL), ('di', $1::int, '2026-02-02')) AS v (email, logins, deleted)$$,
    jsonb_build_array($1), '{email}', '{logins}');
EXECUTE leave_and_return(6); :code
EXECUTE leave_and_return(4);
TABLE everyone;

-- Several indexes that fit are named, unless they are twins or one is plain.
CREATE UNIQUE INDEX twin ON users (email) WHERE deleted IS NULL;
SELECT * FROM put('users', '{"email": "di"}', '{email}');
CREATE UNIQUE INDEX folded ON users (lower(email)) WHERE deleted IS NULL;
SELECT * FROM put('users', '{"email": "di"}', '{email}'); :code
DELETE FROM users WHERE deleted IS NOT NULL;
CREATE UNIQUE INDEX ON users (email);
SELECT * FROM put('users', '{"email": "di", "deleted": "2026-02-02"}', '{email}');
SELECT * FROM put('users', '{"email": "di", "deleted": "2026-02-02"}', '{email}');

-- Expressions.  The spelling that put gives is stored, and the increments keep the one that they find.
CREATE TABLE accounts (site int, email text, n int);
CREATE UNIQUE INDEX ON accounts (site, lower(email COLLATE "C") DESC);
SELECT * FROM put('accounts', '[{"site": 1, "email": "ann", "n": 1}, {"site": 1, "email": "Ann"}]', '{site,email}');
SELECT * FROM put('accounts', '[{"site": 1, "email": "ANN"}, {"site": 2, "email": "ann"}]', '{site,email}');
SELECT state FROM increment_batch('indexes', 'accounts', '[
    {"key": "c", "match": {"site": 1, "email": "ann"}, "deltas": {"n": 1}},
    {"key": "d", "match": {"site": 1, "email": "aNN"}, "deltas": {"n": 1}},
    {"key": "e", "match": {"site": 1, "email": "Bob"}, "deltas": {"n": 1}}]');
SELECT * FROM converge('accounts', '{"site": 1}', '[{"email": "bob"}]', '{email}');
SELECT * FROM put('accounts', '{"site": 1, "email": null}', '{site,email}'); :code
SELECT * FROM accounts ORDER BY 1;

-- A function on the search path cannot stand in for the index's.
CREATE FUNCTION state_indexes.lower(text) RETURNS text LANGUAGE sql IMMUTABLE RETURN 'trap';
SET search_path = state_indexes, pg_catalog, idempotency;
SELECT * FROM put('accounts', '[{"site": 1, "email": "BOB"}, {"site": 1, "email": "cy"}]', '{site,email}');
DROP FUNCTION state_indexes.lower(text);
SET search_path = state_indexes, idempotency;

CREATE TABLE documents (body jsonb);
CREATE UNIQUE INDEX by_id ON documents ((body ->> 'id'));
SELECT * FROM put('documents', '{"body": {"id": "a", "v": 1}}', '{body}');
SELECT * FROM put('documents', '{"body": {"id": "a", "v": 2}}', '{body}');
SELECT * FROM put('documents', '{"body": {"v": 2}}', '{body}'); :code
TABLE documents;

-- Deferrable indexes, as the identifier and beside it.
CREATE TABLE slots (id int PRIMARY KEY DEFERRABLE, place int UNIQUE DEFERRABLE INITIALLY DEFERRED, code text, n int);
CREATE UNIQUE INDEX ON slots (lower(code));
SELECT * FROM put('slots', '[{"id": 1, "place": 1}, {"id": 2, "place": 2}]');
SELECT * FROM put('slots', '[{"id": 2, "place": 2}, {"id": 3, "code": "C"}]');
SELECT * FROM put('slots', '[{"id": 3, "code": "c"}, {"id": 4, "code": "d"}]', '{code}');
SELECT * FROM increment('indexes', 'f', 'slots', '{"place": 2}', '{"n": 1}');
SELECT * FROM get_or_create('slots', '{"id": 5}');
SELECT * FROM put('slots', '{"id": 6, "code": "D"}'); :code
SELECT * FROM slots ORDER BY id;

-- get_or_create matches by value, and returns the row that its insert would collide with.
CREATE TABLE people (id serial PRIMARY KEY, email text, name text NOT NULL, gone boolean DEFAULT false);
CREATE UNIQUE INDEX folded_email ON people (lower(email));
SELECT * FROM get_or_create('people', '{"email": "Ann"}', '{"name": "A"}');
SELECT * FROM get_or_create('people', '{"email": "ANN"}');
DROP INDEX folded_email;
CREATE UNIQUE INDEX folded_email ON people (lower(email)) WHERE NOT gone;
SELECT * FROM get_or_create('people', '{"email": "ANN"}');
SELECT * FROM get_or_create('people', '{"email": "ANN"}', '{"name": "B", "gone": true}');
SELECT * FROM get_or_create('people', '{"email": "ANN"}');
ALTER TABLE people ALTER gone SET DEFAULT random() < 0;
SELECT * FROM get_or_create('people', '{"email": "aNN"}', '{"name": "C"}');
ALTER TABLE people ALTER gone SET DEFAULT current_setting('no.such')::boolean;
SELECT * FROM get_or_create('people', '{"email": "Ann"}');

-- A draft is reused until it is published.
CREATE TABLE posts (id serial PRIMARY KEY, author int, published date, title text);
CREATE UNIQUE INDEX ON posts (author) WHERE published IS NULL;
SELECT * FROM get_or_create('posts', '{"author": 1, "published": null}', '{"title": "a"}');
SELECT * FROM get_or_create('posts', '{"author": 1, "published": null}', '{"title": "b"}');
UPDATE posts SET published = '2026-01-01';
SELECT * FROM get_or_create('posts', '{"author": 1, "published": null}', '{"title": "c"}');
SELECT * FROM get_or_create('posts', '{"title": "a", "published": null}'); :code
SELECT * FROM get_or_create('posts', '{"author": 1, "title": null}'); :code

-- An identity can be given as the key of a new row, which does not move its sequence.
CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int);
SELECT * FROM put('orders', '[{"id": 10}, {"id": 11}]');
SELECT * FROM increment('indexes', 'g', 'orders', '{"id": 12}', '{"n": 1}');
SELECT * FROM get_or_create('orders', '{"id": 13}');
SELECT * FROM sync('orders', 'SELECT 14 AS id');
SELECT * FROM get_or_create('orders', '{"n": 7}');
SELECT * FROM get_or_create('orders', '{"n": 8}', '{"id": 15}'); :code

-- A generated column may be given, with the value that it comes to.
CREATE TABLE labels (name text, n int, folded text GENERATED ALWAYS AS (lower(name)) STORED UNIQUE,
    twice int GENERATED ALWAYS AS (n * 2) STORED);
SELECT * FROM put('labels', '{"name": "A", "folded": "a", "n": 1, "twice": 2}', '{folded}');
SELECT * FROM put('labels', '[{"folded": "a", "n": 2, "twice": 4}, {"folded": "a", "n": 3}]', '{folded}');
SELECT * FROM put('labels', '{"folded": "a", "n": 4, "twice": 6}', '{folded}'); :code
SELECT * FROM put('labels', '{"name": "B", "folded": "b", "n": 1, "twice": 3}', '{folded}'); :code
SELECT * FROM put('labels', '{"name": "B", "folded": "c"}', '{folded}'); :code
SELECT * FROM get_or_create('labels', '{"folded": "d"}', '{"name": "D"}');
SELECT * FROM labels ORDER BY name;

SET client_min_messages = warning;
DROP SCHEMA state_indexes CASCADE;

-- put: rows as absolute state, with and without versions.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_put;
SET search_path = state_put, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE items (id int PRIMARY KEY, sku text UNIQUE, title text DEFAULT 'untitled', price numeric,
    doc json, serial_no int GENERATED ALWAYS AS IDENTITY);
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE '% %', TG_OP, NEW.id; RETURN NEW; END $$;
CREATE TRIGGER announce BEFORE INSERT OR UPDATE ON items FOR EACH ROW EXECUTE FUNCTION announce();

-- The counts are inserted, updated, unchanged and stale.
\set rows '[{"id": 2, "title": "two", "doc": {"a": [1]}}, {"id": 1, "price": "10.50"}, {"id": 3, "sku": "c"}]'
SELECT * FROM put('items', :'rows');
SELECT * FROM items ORDER BY id;

-- A repeat makes no row version, fires no trigger and draws no sequence value.
CREATE TABLE versions AS SELECT id, ctid AS address FROM items;
SELECT * FROM put('items', :'rows', NULL, NULL, NULL);
SELECT bool_and(items.ctid = address), (SELECT last_value FROM items_serial_no_seq) FROM items JOIN versions USING (id);

-- Absent columns stay, null sets NULL, and a value that is only equal is still written.
SELECT * FROM put('items', '[{"id": 1, "price": 10.5}, {"id": 2, "title": null}, {"id": 3, "serial_no": 3}]');
SELECT * FROM put('items', '{"sku": "c", "title": "three"}', '{sku}');
SELECT * FROM put('items', '[]');

-- Rows of one key are merged, and the last wins, however the key is spelt.
SELECT * FROM put('items', '[{"id": 4, "title": "first", "price": 1}, {"id": "4", "title": "last"}]');

-- A new row may take a unique value that another row of the call gives up.
DROP TRIGGER announce ON items;
SELECT * FROM put('items', '[{"id": 3, "sku": "d"}, {"id": 5, "sku": "c"}]');
SELECT id, sku, title, price, doc FROM items ORDER BY id;
SELECT put('items', '{"id": 6, "sku": "c"}'); :code

-- Versions.
CREATE TABLE docs (id int PRIMARY KEY, v int, seq text, body text, amount numeric);
SELECT * FROM put('docs', '{"id": 1, "v": 2, "body": "two", "amount": 1.50}', version => '{v}');
SELECT * FROM put('docs', '{"id": 1, "v": 1, "body": "one"}', version => '{v}');
SELECT * FROM put('docs', '{"id": 1, "v": 2, "body": "two", "amount": 1.5}', version => '{v}');
SELECT * FROM put('docs', '{"id": 1, "v": 2, "body": "other"}', version => '{v}'); :code
SELECT * FROM put('docs', '{"id": 1, "v": 2, "body": "other"}', version => '{v}', on_tie => 'keep');
SELECT * FROM put('docs', '{"id": 1, "v": 2, "body": "other"}', version => '{v}', on_tie => ' Overwrite');
SELECT * FROM put('docs', '{"id": 1, "v": "10", "body": "ten"}', version => '{v}');

-- A stored NULL is older than any version, and columns compare in the order given.
SELECT * FROM put('docs', '{"id": 1, "v": 10, "seq": "b", "body": "10b"}', version => '{v,seq}');
SELECT * FROM put('docs', '{"id": 1, "v": 10, "seq": "a", "body": "10a"}', version => '{v,seq}');
SELECT * FROM put('docs', '{"id": 1, "v": 1, "seq": "c", "body": "1c"}', version => '{seq,v}');
SELECT put('docs', '{"id": 1, "v": null}', version => '{v}'); :code
SELECT put('docs', '[{"id": 1, "v": 5}, {"id": 2}]', version => '{v}'); :code

-- Within one call.
SELECT * FROM put('docs', '[{"id": 2, "v": 1, "body": "a"}, {"id": 2, "v": 1, "body": "b"}, {"id": 2, "v": 3, "body": "c"},
    {"id": 2, "v": 2, "body": "d"}, {"id": 2, "v": 3, "body": "c"}]', version => '{v}');
\set tie '[{"id": 3, "v": 1, "body": "first"}, {"id": 3, "v": 1, "body": "last"}]'
SELECT put('docs', :'tie', version => '{v}'); :code
SELECT put('docs', '[{"id": 3, "v": 1, "body": "x"}, {"id": 3, "v": 1}]', version => '{v}'); :code
SELECT * FROM put('docs', :'tie', version => '{v}', on_tie => 'keep');
SELECT body FROM docs WHERE id = 3;
SELECT * FROM put('docs', :'tie', version => '{v}', on_tie => 'overwrite');
SELECT * FROM docs ORDER BY id;

-- Rows of one call may refer to each other in any order.
CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree);
SELECT * FROM put('tree', '[{"id": 1, "parent": 2}, {"id": 2, "parent": null}]');

-- 100,000 rows: a quarter each new, changed, the same and out of date.
TRUNCATE docs;
INSERT INTO docs (id, v, body) SELECT i, 5, 'old' FROM generate_series(1, 100000) i WHERE i % 4 > 0;
SELECT * FROM put('docs', (
    SELECT jsonb_agg(jsonb_build_object('id', i, 'v', 7 - i % 4, 'body', CASE i % 4 WHEN 2 THEN 'old' ELSE 'new' END) ORDER BY md5(i::text))
    FROM generate_series(1, 100000) i), version => '{v}');
SELECT id % 4, v, body, count(*) FROM docs GROUP BY 1, 2, 3 ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA state_put CASCADE;

-- An automatically updatable view is a target.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_views;
SET search_path = state_views, idempotency;

CREATE TABLE users (gone int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, team int DEFAULT 1, email text,
    logins int DEFAULT 10, deleted boolean NOT NULL DEFAULT false);
ALTER TABLE users DROP gone;
CREATE UNIQUE INDEX live_email ON users (lower(email)) WHERE NOT deleted;
INSERT INTO users (email, deleted) VALUES ('ann', true);

-- Its columns have other names and places, one is computed, and it hides the index's condition.
CREATE VIEW live AS SELECT logins AS visits, upper(email) AS loud, email AS address, team, id FROM users WHERE NOT deleted;
SELECT * FROM put('live', '[{"address": "ann"}, {"address": "bob", "visits": 1}]', '{address}');
SELECT * FROM put('live', '[{"address": "Ann"}, {"address": "bob", "visits": 1}]', '{address}');
SELECT * FROM put('live', (SELECT jsonb_agg(live) FROM live));
SELECT verify('live', (SELECT jsonb_agg(live) FROM live), within => '{"team": 1}');
SELECT * FROM put('live', '{"id": 2, "loud": "X"}'); :code
SELECT * FROM increment('views', 'a', 'live', '{"address": "cy"}', '{"visits": 1}');
SELECT * FROM get_or_create('live', '{"address": "CY"}');
SELECT * FROM converge('live', '{"team": 1}', '[{"address": "cy"}, {"address": "bob"}]', '{address}');
SELECT * FROM sync('live', $$VALUES ('cy')$$, key_columns => '{address}'); :code
SELECT * FROM sync('live', $$SELECT 'cy' AS address$$, key_columns => '{address}', delete_within => 'live.visits < 5');
SELECT * FROM users ORDER BY id;

-- A view of that view, with a default of its own.
CREATE VIEW team_two AS SELECT address AS who, visits, team FROM live WHERE team = 2;
ALTER VIEW team_two ALTER visits SET DEFAULT 100;
SELECT * FROM increment('views', 'b', 'team_two', '{"who": "di"}', '{"visits": 1}'); :code
ALTER VIEW team_two ALTER team SET DEFAULT 2;
SELECT * FROM increment('views', 'b', 'team_two', '{"who": "di"}', '{"visits": 1}');
SELECT * FROM put('team_two', '{"who": "cy"}', '{who}'); :code
SELECT * FROM put('team_two', '{"who": "di"}'); :code
ALTER VIEW team_two SET (check_option = cascaded);
SELECT * FROM put('team_two', '{"who": "di", "team": 3}', '{who}'); :code

-- A view that hides the index's condition without meeting it, and one that cannot be updated.
CREATE VIEW all_emails AS SELECT email FROM users;
SELECT * FROM put('all_emails', '{"email": "ann"}', '{email}'); :code
CREATE VIEW totals AS SELECT team, count(*) FROM users GROUP BY 1;
SELECT * FROM put('totals', '{"team": 1}', '{team}'); :code

-- What is known of a view follows its table.
CREATE UNIQUE INDEX ON users (email);
SELECT * FROM put('all_emails', '{"email": "ann"}', '{email}');

-- The view's privileges are enough, and it hides what it would from any statement.
CREATE ROLE regress_state_views;
GRANT USAGE ON SCHEMA state_views, idempotency TO regress_state_views;
CREATE TABLE notes (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF notes FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF notes FOR VALUES FROM (10) TO (100);
CREATE VIEW unfrozen AS SELECT * FROM notes WHERE NOT EXISTS (SELECT FROM notes WHERE body = 'frozen');
GRANT ALL ON unfrozen TO regress_state_views;
\set source 'SELECT generate_series(10, 49) AS id, $1 AS body'
SET ROLE regress_state_views;
SELECT * FROM sync('unfrozen', :'source', '["a"]');
RESET ROLE;
INSERT INTO notes VALUES (1, 'frozen');
SET ROLE regress_state_views;
SELECT * FROM sync('unfrozen', :'source', '["b"]'); :code
RESET ROLE;

-- Policies apply to the view's owner.
CREATE TABLE owned (id int PRIMARY KEY, n int);
INSERT INTO owned VALUES (1, 0);
ALTER TABLE owned ENABLE ROW LEVEL SECURITY;
CREATE POLICY others ON owned USING (id > 1) WITH CHECK (true);
CREATE POLICY reading ON owned FOR SELECT USING (true);
GRANT ALL ON owned TO regress_state_views;
CREATE VIEW window_on AS TABLE owned;
ALTER VIEW window_on OWNER TO regress_state_views;
SELECT * FROM put('window_on', '{"id": 1, "n": 1}'); :code
DROP OWNED BY regress_state_views;
DROP ROLE regress_state_views;

SET client_min_messages = warning;
DROP SCHEMA state_views CASCADE;

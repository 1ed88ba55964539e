-- Direct access, when someone has changed the key table by hand.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- The primary key decides in the end.
BEGIN;
SELECT claimed FROM claim('table', 'k');
INSERT INTO keys (scope, key, state) VALUES ('table', 'k', 'c');
SELECT complete('table', 'k'); :code
ROLLBACK;

-- Another primary key would let duplicates in, or hide keys from a probe.
BEGIN;
ALTER TABLE keys DROP CONSTRAINT keys_pkey, ADD PRIMARY KEY (key, scope, state);
SELECT once('table', 'k'); :code
ROLLBACK;
BEGIN;
ALTER TABLE keys DROP CONSTRAINT keys_pkey, ADD PRIMARY KEY (scope, key);
SELECT once('table', 'k'); :code
ROLLBACK;
SELECT once('table', 'k');

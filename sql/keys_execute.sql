-- execute: claim, work and complete in one call.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

CREATE TEMP TABLE accounts (id integer PRIMARY KEY, balance integer CHECK (balance >= 0));
INSERT INTO accounts VALUES (7, 500), (8, 0);
\set top_up 'UPDATE accounts SET balance = balance + $1 WHERE id = $2 RETURNING balance'

SELECT * FROM execute('execute', 'top-up', :'top_up', '[100, 7]');
SELECT * FROM execute('execute', 'top-up', :'top_up', '[100.0, 7]');
SELECT * FROM claim('execute', 'top-up');

-- Statement and params are the request, unless one is given.
SELECT pg_temp.try(format($$SELECT * FROM execute('execute', 'top-up', %L, '[200, 7]')$$, :'top_up'));
SELECT pg_temp.try(format($$SELECT * FROM execute('execute', 'top-up', %L || ' ', '[100, 7]')$$, :'top_up'));
SELECT * FROM execute('execute', 'own request', :'top_up', '[1, 7]', '"r"');
SELECT * FROM execute('execute', 'own request', 'SELECT 2', request => '"r"');
SELECT pg_temp.try(format($$SELECT * FROM execute('execute', 'own request', %L, '[1, 7]', '"s"')$$, :'top_up'));

-- A key that another function finished is never taken for done.
SELECT once('execute', 'once'), once('execute', 'once with request', '"r"');
SELECT * FROM execute('execute', 'once', :'top_up', '[1, 7]'); :code
SELECT * FROM execute('execute', 'once with request', :'top_up', '[1, 7]', '"r"'); :code

-- An error stores nothing.
SELECT * FROM execute('execute', 'retried', :'top_up', '[-1000, 7]'); :code
SELECT * FROM execute('execute', 'retried', :'top_up', '[1, 99]', expect_rows => 1); :code
SELECT * FROM execute('execute', 'retried', 'UPDATE accounts SET balance = 0', expect_rows => 1); :code
SELECT * FROM execute('execute', 'retried', :'top_up', '[1, 7]', expect_rows => 0); :code
SELECT * FROM execute('execute', 'retried', :'top_up', '[1, 7]', expect_rows => -1); :code
SELECT * FROM execute('execute', 'retried', :'top_up', '[1, 7]', expect_rows => 1);
SELECT * FROM accounts ORDER BY id;

-- Any statement that can run in a function.
CREATE FUNCTION pg_temp.run(statement text, params jsonb = '[]') RETURNS jsonb LANGUAGE sql AS
    $$ SELECT result FROM execute('execute', gen_random_uuid()::text, statement, params) $$;
CREATE PROCEDURE pg_temp.twice(INOUT n integer) LANGUAGE sql AS 'SELECT n * 2';
SELECT pg_temp.run('UPDATE accounts SET balance = balance');
SELECT pg_temp.run('SELECT * FROM accounts WHERE false');
SELECT pg_temp.run('SELECT * FROM accounts ORDER BY id;  -- both');
SELECT pg_temp.run('SELECT FROM accounts');
SELECT pg_temp.run('SELECT 1 AS bb, 2 AS a, 3 AS bb, 4 AS "B"');
SELECT pg_temp.run('WITH gone AS (DELETE FROM accounts WHERE id = $1 RETURNING id) TABLE gone', '[8]');
SELECT pg_temp.run('CREATE TEMP TABLE made AS SELECT generate_series(1, $1::int) AS n', '[3]');
SELECT pg_temp.run('CALL pg_temp.twice($1)', '[21]');
SELECT pg_temp.run('SHOW idempotency.ttl');
SELECT pg_temp.run('EXPLAIN (COSTS OFF) SELECT 1');
SELECT pg_temp.run('DO $$ BEGIN DROP TABLE made; END $$');

-- A script's statements see each other's work, and the last one gives the result.
SELECT pg_temp.run($$
    CREATE TEMP TABLE notes (note text);
    INSERT INTO notes VALUES ('a;b'), ('é') RETURNING note;;
    SELECT max(note) FROM notes $$);
SELECT pg_temp.run('SELECT 1; DELETE FROM notes WHERE note <> ''a;b'';');
SELECT pg_temp.run('DELETE FROM notes; SELECT 1 / 0'); :code
TABLE notes;

-- Params are values, never SQL.
SELECT pg_temp.run('INSERT INTO notes VALUES ($1) RETURNING note', '["''); DROP TABLE notes; -- $1"]');

-- What cannot be run.
SELECT pg_temp.run(''); :code
SELECT pg_temp.run(' ; -- nothing'); :code
SELECT pg_temp.run('SELECT $1::int'); :code
SELECT pg_temp.run('SELECT $1::int', '[1, 2]'); :code
SELECT pg_temp.run('SELECT 1', '[1]'); :code
SELECT pg_temp.run('SELECT $1::int', '1'); :code
SELECT pg_temp.run('SELECT $1::int', '{"1": 1}'); :code
SELECT pg_temp.run('SELECT 1', 'null'); :code
SELECT pg_temp.run('SELECT $1::int; SELECT 2', '[1]'); :code
SELECT pg_temp.run('SELECT $2::int', '[1, 2]'); :code
SELECT pg_temp.run('COMMIT'); :code
SELECT pg_temp.run('BEGIN; DELETE FROM notes; COMMIT'); :code
SELECT pg_temp.run('SAVEPOINT s'); :code
SELECT pg_temp.run('COPY notes TO STDOUT'); :code
SELECT pg_temp.run('COPY notes FROM STDIN'); :code
SELECT pg_temp.run('DO $$ BEGIN COMMIT; END $$'); :code
SELECT pg_temp.run('VACUUM notes'); :code
SELECT pg_temp.run('SELEC 1'); :code

-- A statement cannot finish or reuse the key that it runs under.
SELECT * FROM execute('execute', 'own', $$SELECT once('execute', 'own')$$); :code
SELECT * FROM execute('execute', 'own', $$SELECT complete('execute', 'own', '1')$$); :code
SELECT * FROM execute('execute', 'own', $$SELECT release('execute', 'own')$$); :code
SELECT * FROM execute('execute', 'own', $$SELECT once('execute', 'inner')$$);

-- A result that is too large is refused without being read to its end.
CREATE TEMP SEQUENCE rows_read;
SET idempotency.max_result_size = '1kB';
SELECT pg_temp.try($q$SELECT pg_temp.run($$SELECT nextval('rows_read'), generate_series(1, 1000000000)$$)$q$);
SELECT currval('rows_read') < 100;
SELECT pg_temp.try($q$SELECT pg_temp.run($$SELECT repeat('x', 1000) AS x$$)$q$);
SELECT pg_temp.run($$SELECT repeat('x', 900) AS x$$) -> 'row_count';
SELECT pg_temp.run($$SELECT repeat('x', 5000); SELECT 1 AS last$$);
RESET idempotency.max_result_size;
SELECT pg_temp.run('SELECT n, md5(n::text) FROM generate_series(1, 50000) n') -> 'rows' -> -1;

-- Errors point into the statement, and name the parameter.
SELECT * FROM execute('execute', 'bad', 'SELECT 1 FROM no_such_table'); :code
SELECT * FROM execute('execute', 'bad', :'top_up', '[1, "seven"]'); :code
SELECT * FROM execute('execute', 'bad', :'top_up', '[1]'); :code
SELECT * FROM execute('execute', 'bad', :'top_up', '[1, 99]', expect_rows => 1); :code

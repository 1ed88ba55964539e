-- execute finds a script's last statement as the server would, and runs each statement once.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE TEMP SEQUENCE runs;
CREATE TEMP TABLE notes (note text);
CREATE FUNCTION pg_temp.run(statement text, params jsonb = '[]') RETURNS jsonb LANGUAGE sql AS
    $$ SELECT result FROM execute('scripts', gen_random_uuid()::text, statement, params) $$;

SELECT pg_temp.run(format('SELECT 1; %s AS v; -- the end; really', expression)) #> '{rows,0,v}' FROM (VALUES
    ($x$SELECT ';'$x$), ($x$SELECT 'it''s;'$x$), ($x$SELECT E'\';'$x$), ($x$SELECT e'''\';'$x$), ($x$SELECT '\'$x$),
    ($x$SELECT $$;'$$$x$), ($x$SELECT $a$;$b$;$$a$$x$), ($x$SELECT $é$;$é$$x$), ($x$SELECT 1 AS "a;", 2$x$),
    ($x$SELECT 1 AS a$b$, 3$x$), ($x$/* ; /* ' */ ; */ SELECT 2*/*;*/2$x$), (E'-- ; '' \nSELECT 5'),
    (E'SELECT 0 -- c\r; SELECT 6'), ($x$SELECT 0 AS é$a$, 0 AS b$$c$; SELECT 7$x$), (E'SELECT E''a''\n''\\'';''')) AS cases (expression);

-- A rule's semicolons are within brackets.
SELECT pg_temp.run('CREATE RULE quiet AS ON DELETE TO notes DO ALSO (NOTIFY a; NOTIFY b); DROP RULE quiet ON notes');

-- Finding the parameters' types, and whether there are rows, runs nothing.
SELECT pg_temp.run($$INSERT INTO notes VALUES (nextval('runs') || $1)$$, '[" $block$ '' \\ %s"]');
SELECT pg_temp.run($$/* first */ INSERT INTO notes VALUES (nextval('runs') || $1) RETURNING note;$$, '["b"]');
SELECT pg_temp.run($$SELECT nextval('runs'); SELECT nextval('runs')$$);
TABLE notes;

-- A value stays a value under the old rules for backslashes too.
SET standard_conforming_strings = off;
SELECT pg_temp.run('SELECT $1 AS v', to_jsonb(ARRAY[E'\\''; DROP TABLE notes; --']));
RESET standard_conforming_strings;

-- Nothing is left behind, even by an error.
SELECT pg_temp.run('SELECT 1 / $1', '[0]'); :code
SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors), current_setting('search_path');

SELECT pg_temp.run('CALL anything($1)', '[1]'); :code

SET array_nulls = off;
SELECT pg_temp.run('SELECT $1::text[]', '[["a", null]]'); :code
RESET array_nulls;

-- JSON doesn't show an array's bounds, so a stored value must not pass through it.
CREATE TEMP TABLE lists (k integer[] PRIMARY KEY, peak integer[]);
SELECT * FROM put('lists', '{"k": "[0:0]={1}", "peak": "[0:1]={5,6}"}');
SELECT add_batch('lists', '[{"match": {"k": "[0:0]={1}"}, "max": {"peak": [1]}}]') WHERE once('scripts', 'lists');
TABLE lists;

-- make_key takes text, and gives what the extension's does.
SELECT make_key('7', 'a:b', 'c\', ''), make_key(7::text, true::text);
SELECT make_key('a', NULL); :code
SELECT make_key(VARIADIC '{}'::text[]); :code
SELECT forget_scope('scripts');

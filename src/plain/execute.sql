-- execute: claim, work and complete in one call.

-- Splits off a script's last statement, the only one whose rows are kept.  "last" starts at its first
-- word, and is NULL if there is no statement.  "earlier" is NULL if there is just one.
CREATE FUNCTION idempotency._split(script text, OUT earlier text, OUT last text) STABLE AS $$
DECLARE
    atoms text[];           -- words, and single other characters
    i integer := 1;
    width integer;
    pair text;
    closer text;            -- what ends the quotation or the line comment that we are in
    escapes boolean;        -- in a string where a backslash escapes, or in one that may continue it
    in_name boolean := false;
    comments integer := 0;
    brackets integer := 0;
    in_statement boolean := false;
    start integer;
    statements integer := 0;
BEGIN
    IF script !~ ';|--|/[*]' THEN
        last := nullif(ltrim(script, E' \t\n\r\f'), '');
        RETURN;
    END IF;
    atoms := ARRAY(SELECT m[1] FROM regexp_matches(script, E'(?:[A-Za-z0-9_]|[^\x01-\x7f])+|.', 'g') AS m);
    WHILE i <= cardinality(atoms) LOOP
        width := 1;
        pair := concat(atoms[i], atoms[i + 1]);
        IF closer IS NOT NULL THEN
            IF escapes AND closer = '''' AND (atoms[i] = E'\\' OR pair = '''''') THEN
                width := 2;
            ELSIF closer IN (atoms[i], pair, pair || atoms[i + 2]) OR (closer = E'\n' AND atoms[i] = E'\r') THEN
                width := CASE WHEN length(closer) = 1 THEN 1 WHEN closer = pair THEN 2 ELSE 3 END;
                closer := NULL;
            END IF;
        ELSIF pair = '/*' OR (pair = '*/' AND comments > 0) THEN
            comments := comments + CASE pair WHEN '/*' THEN 1 ELSE -1 END;
            width := 2;
        ELSIF comments > 0 OR strpos(E' \t\n\r\f', atoms[i]) > 0 THEN
            NULL;
        ELSIF pair = '--' THEN
            closer := E'\n';
        ELSIF atoms[i] = ';' AND brackets = 0 THEN
            in_statement := false;
        ELSE
            IF NOT in_statement THEN
                in_statement := true;
                statements := statements + 1;
                start := i;
            END IF;
            brackets := brackets + CASE atoms[i] WHEN '(' THEN 1 WHEN ')' THEN -1 ELSE 0 END;
            escapes := atoms[i] = '''' AND (escapes OR atoms[i - 1] IN ('e', 'E') OR current_setting('standard_conforming_strings') = 'off');
            IF atoms[i] IN ('''', '"') THEN
                closer := atoms[i];
            ELSIF atoms[i] = '$' AND NOT in_name THEN
                closer := substring(concat(pair, atoms[i + 2]) FROM E'^[$](?![0-9])(?:[A-Za-z0-9_]|[^\x01-\x7f])*[$]');
                width := CASE WHEN closer IS NULL THEN 1 WHEN closer = pair THEN 2 ELSE 3 END;
            END IF;
        END IF;
        in_name := atoms[i] ~ E'^(?:[A-Za-z_]|[^\x01-\x7f])' OR (in_name AND atoms[i] ~ '^[$0-9]' AND width = 1);
        i := i + width;
    END LOOP;
    last := array_to_string(atoms[start:], '');
    earlier := CASE WHEN statements > 1 THEN array_to_string(atoms[:start - 1], '') END;
END $$;

-- The types that the server infers for a statement's parameters, under the caller's search_path.
CREATE FUNCTION idempotency._parameter_types(path text, statement text, OUT types regtype[]) AS $$
BEGIN
    -- A cancel may have left it behind, since no rollback removes a prepared statement.
    IF EXISTS (SELECT FROM pg_prepared_statements AS p WHERE p.name = 'idempotency execute') THEN
        DEALLOCATE "idempotency execute";
    END IF;

    -- Rolling back restores our search_path.  It also undoes any further statement that _split overlooked.
    BEGIN
        PERFORM set_config('search_path', path, true);
        EXECUTE pg_catalog.concat('PREPARE "idempotency execute" AS ', statement);
        RAISE SQLSTATE 'IDUND';
    EXCEPTION WHEN SQLSTATE 'IDUND' THEN
        SELECT p.parameter_types INTO types FROM pg_prepared_statements AS p WHERE p.name = 'idempotency execute';
        DEALLOCATE "idempotency execute";
    END;
END $$;

-- A USING clause that binds the params, or '' if there are none.
CREATE FUNCTION idempotency._using(path text, statement text, params jsonb) RETURNS text AS $$
DECLARE
    types regtype[] := '{}';
BEGIN
    IF statement ~* '^([(]|(select|insert|update|delete|merge|with|values|table)[[:>:]])' THEN
        IF statement ~ '[$][0-9]' THEN
            types := idempotency._parameter_types(path, statement);
        END IF;
    ELSIF params <> '[]' THEN
        RAISE feature_not_supported USING MESSAGE = 'the plain-SQL edition takes params only for a statement that PREPARE accepts',
            HINT = 'Put the statement in a function, and call that with SELECT.';
    END IF;
    IF cardinality(types) <> jsonb_array_length(params) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'wrong number of params for statement',
            DETAIL = format('It takes %s, and params has %s.', cardinality(types), jsonb_array_length(params)),
            HINT = 'Pass one array element for each of $1, $2 and so on.';
    END IF;
    RETURN (SELECT concat('USING ' || string_agg(
                format('(SELECT v FROM pg_catalog.jsonb_to_record(%L) AS param (v %s))',
                       jsonb_build_object('v', idempotency._readable(params -> (t.n::integer - 1), t.type)),
                       idempotency._type_name(t.type, -1)), ', ' ORDER BY t.n))
            FROM unnest(types) WITH ORDINALITY AS t (type, n));
END $$;

-- Runs a caller's SQL under its own search_path, and returns execute's result.
--
-- The types in a USING clause are fixed when its block is compiled, so each call makes a DO block.
-- That hands back an open cursor, or else the row count in a local setting.
CREATE FUNCTION idempotency._run_statement(path text, scope text, key text, script text, params jsonb) RETURNS jsonb AS $$
DECLARE
    parts constant record := idempotency._split(script);
    portal constant refcursor := 'idempotency ' || gen_random_uuid();
    size_limit constant bigint := idempotency._size_limit();
    block text;
    counted text;
    fetched record;
    one_row jsonb;
    all_rows jsonb[] := '{}';
    size bigint := 0;
BEGIN
    IF parts.last IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'statement must not be empty', HINT = 'Pass the SQL to run.';
    ELSIF parts.earlier IS NOT NULL AND params <> '[]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'params cannot be used with several statements',
            HINT = 'Join the statements with WITH, or call a function that runs them.';
    ELSIF parts.last ~* '^(begin|start|commit|end|rollback|abort|savepoint|release)[[:>:]]' THEN
        RAISE feature_not_supported USING MESSAGE = 'statement must not control the transaction',
            HINT = 'Leave out BEGIN, COMMIT and savepoints: the whole call is atomic.';
    END IF;

    -- Opening a cursor runs nothing, and fails for a statement that returns no rows.
    block := format('DO %L', format($block$
        DECLARE
            portal pg_catalog.refcursor := %1$L;
            counted bigint;
        BEGIN
            BEGIN
                OPEN portal NO SCROLL FOR EXECUTE %2$L %3$s;
            EXCEPTION WHEN invalid_cursor_definition THEN
                counted := 0;
            END;
            IF counted IS NOT NULL THEN
                EXECUTE %2$L %3$s;
                GET DIAGNOSTICS counted = ROW_COUNT;
            END IF;
            PERFORM pg_catalog.set_config('idempotency_sql.row_count', pg_catalog.concat(counted), true);
        END $block$, portal, parts.last,
        CASE WHEN parts.earlier IS NULL THEN idempotency._using(path, parts.last, params) END));

    -- From here on, every name is written in full.
    PERFORM set_config('search_path', path, true);
    IF parts.earlier IS NOT NULL THEN
        EXECUTE parts.earlier;
    END IF;
    EXECUTE block;
    counted := idempotency._setting('idempotency_sql.row_count');
    IF counted IS NULL THEN
        LOOP
            FETCH portal INTO fetched;
            EXIT WHEN NOT FOUND;
            one_row := idempotency._json(fetched);
            all_rows := pg_catalog.array_append(all_rows, one_row);
            size := size OPERATOR(pg_catalog.+) idempotency._size(one_row);
            IF size OPERATOR(pg_catalog.>) size_limit THEN
                PERFORM idempotency._check_size(scope, key, 'result', size);
            END IF;
        END LOOP;
        CLOSE portal;
    END IF;
    RETURN pg_catalog.jsonb_build_object('rows', all_rows, 'row_count', coalesce(counted::bigint, pg_catalog.cardinality(all_rows)));
END $$;

CREATE FUNCTION idempotency._execute(path text, scope text, key text, statement text, params jsonb, request jsonb,
    wait interval, ttl interval, expect_rows bigint, OUT executed boolean, OUT result jsonb) AS $$
DECLARE
    k idempotency.keys;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require(statement IS NOT NULL, 'statement');
    params := coalesce(params, '[]');
    IF jsonb_typeof(params) <> 'array' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'params must be a JSON array',
            HINT = 'Pass one element for each of $1, $2 and so on, as in ''[100, "a"]''.';
    ELSIF expect_rows < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'expect_rows must not be negative',
            HINT = 'Pass 0 or more, or NULL to accept any row count.';
    END IF;
    k := idempotency._begin(
        scope, key, 'x',
        idempotency._digest(coalesce(idempotency._json_bytes(request), idempotency._text_bytes(statement) || idempotency._json_bytes(params))),
        coalesce(request, jsonb_build_object('statement', statement, 'params', params)),
        idempotency._until(wait), idempotency._policy(scope, ttl));
    executed := k.state = 'p';
    result := k.result;
    IF executed THEN
        result := idempotency._run_statement(path, scope, key, statement, params);
        IF (result -> 'row_count')::bigint <> expect_rows THEN
            RAISE SQLSTATE 'ID006' USING
                MESSAGE = format('statement for %s had a row count of %s, not %s', idempotency._name(scope, key),
                                 result -> 'row_count', expect_rows),
                DETAIL = 'Its work is undone, and the key is still unused.',
                HINT = 'Check the statement''s conditions and params, then send it again.';
        END IF;
        PERFORM idempotency._check_size(scope, key, 'result', idempotency._size(result)),
                idempotency._finish(scope, key, 'c', result);
    END IF;
END $$;

CREATE FUNCTION idempotency.execute(...) KEEP search_path AS $$
BEGIN
    SELECT * INTO executed, result FROM idempotency._execute(
        pg_catalog.current_setting('search_path'), scope, key, statement, params, request, wait, ttl, expect_rows);
END $$;

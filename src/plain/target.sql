-- Reading and writing one row of a user's table, for put and the increments.
--
-- The statements run under the caller's search_path, which its triggers and defaults may need.  So they
-- name every table, type, function and operator in full.  Rows are JSON objects, and are always bound.
--
-- A target "t" is an object: see _target.  A key "u" describes a unique index: see _unique_key.

-- Returns the one value of a query, which gets "argument" as $1, or NULL if it has no row.
CREATE FUNCTION idempotency._run(t jsonb, query text, argument jsonb = NULL, OUT answer jsonb) AS $$
DECLARE
    count bigint;
BEGIN
    PERFORM set_config('search_path', t ->> 'path', true);
    EXECUTE query INTO answer USING argument;
    GET DIAGNOSTICS count = ROW_COUNT;
    IF count OPERATOR(pg_catalog.>) 1 THEN
        RAISE cardinality_violation USING HINT = 'Match on more columns, or remove the duplicates.',
            MESSAGE = pg_catalog.format('more than one row of table "%s" matches', pg_catalog.jsonb_object_field_text(t, 'label'));
    END IF;
END $$;

-- A table's schema and name, as a key records them.  A temporary schema's number differs between sessions.
CREATE FUNCTION idempotency._recorded_name(target regclass) RETURNS text[] STABLE AS $$
DECLARE
    name constant text[] := (SELECT ARRAY[CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE n.nspname END, c.relname]
                             FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = target);
BEGIN
    PERFORM idempotency._require(target IS NOT NULL, 'target');
    IF name IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('relation with OID %s does not exist', target::oid),
            HINT = 'Pass the name of a table as "target".';
    END IF;
    RETURN name;
END $$;

CREATE FUNCTION idempotency._target(path text, target regclass) RETURNS jsonb AS $$
DECLARE
    name constant text[] := idempotency._recorded_name(target);
    t constant jsonb := jsonb_build_object('path', path, 'oid', target::oid, 'label', name[2], 'sql', format('%I.%I', VARIADIC name));
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class AS c WHERE c.oid = target AND c.relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not a table', name[2]),
            HINT = 'Pass the name of a table as "target".';
    END IF;
    RETURN t || jsonb_build_object('columns', (
        SELECT jsonb_object_agg(a.attname, jsonb_build_object(
            'number', a.attnum, 'type', a.atttypid, 'typmod', a.atttypmod,
            'generated', a.attgenerated <> '', 'identity', a.attidentity = 'a',
            'declared', concat(quote_ident(a.attname), ' ', idempotency._type_name(a.atttypid, a.atttypmod),
                               idempotency._collate(a.attcollation))))
        FROM pg_attribute AS a WHERE a.attrelid = target AND a.attnum > 0 AND NOT a.attisdropped));
END $$;

CREATE FUNCTION idempotency._collate(id oid) RETURNS text STABLE AS $$
BEGIN
    RETURN (SELECT format(' COLLATE %s.%I', c.collnamespace::regnamespace, c.collname) FROM pg_collation AS c WHERE c.oid = id);
END $$;

CREATE FUNCTION idempotency._members(object jsonb) RETURNS text[] IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_object_keys(object));
END $$;

-- An object with only the named members.
CREATE FUNCTION idempotency._only(object jsonb, names text[]) RETURNS jsonb IMMUTABLE STRICT
RETURN object - idempotency._members(object - names);

-- A pattern for format, filled with each name, as in "t.a, t.b".
CREATE FUNCTION idempotency._list(pattern text, names text[]) RETURNS text STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(format(pattern, g.name), ', ' ORDER BY g.n) FROM unnest(names) WITH ORDINALITY AS g (name, n));
END $$;

-- A FROM item "g" that reads these columns from a JSON object.
CREATE FUNCTION idempotency._given(t jsonb, names text[], source text = '$1') RETURNS text STABLE AS $$
BEGIN
    RETURN format('pg_catalog.jsonb_to_record(%s) AS g (%s)', source,
                  (SELECT string_agg(t #>> ARRAY['columns', name, 'declared'], ', ') FROM unnest(names) AS g (name)));
END $$;

-- An expression for these columns of the row "t", as a JSON object.
CREATE FUNCTION idempotency._shown(names text[]) RETURNS text STABLE
RETURN format('(SELECT idempotency._json(shown.*) FROM (SELECT %s) AS shown)', idempotency._list('t.%I', names));

-- Raises 42703 for a name that is no column.  Returns the names in the table's order.
CREATE FUNCTION idempotency._columns(t jsonb, names text[], place text) RETURNS text[] STABLE AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        IF t -> 'columns' -> name IS NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('column "%s" in %s does not exist in table "%s"', left(name, 128), place, t ->> 'label'),
                HINT = coalesce((SELECT format('Names must be exact. Perhaps you meant "%s".', min(c))
                                 FROM jsonb_object_keys(t -> 'columns') AS c WHERE lower(c) = lower(name) HAVING count(*) > 0),
                                'Correct the name, or leave the column out.');
        END IF;
    END LOOP;
    RETURN ARRAY(SELECT g.name FROM unnest(names) AS g (name) GROUP BY 1 ORDER BY t #> ARRAY['columns', g.name, 'number']);
END $$;

-- A row as the table would give it back, so that it can be compared with a stored one.
CREATE FUNCTION idempotency._as_stored(t jsonb, given jsonb) RETURNS jsonb STRICT
RETURN idempotency._run(t, 'SELECT idempotency._json(g.*) FROM ' || idempotency._given(t, idempotency._members(given)), given);

-- Raises an error again with its column in the message, since many clients show nothing else.
CREATE FUNCTION idempotency._blame(name text, place text, code text, message text, detail text, hint text) RETURNS void AS $$
BEGIN
    PERFORM idempotency._raise(code, format('column "%s" in %s: %s', name, place, message), nullif(hint, ''), nullif(detail, ''));
END $$;

-- A caller's row, ready for _given, and the same by _as_stored.  The columns in "required" must have a value.
CREATE FUNCTION idempotency._read_row(t jsonb, INOUT given jsonb, place text, required text[], OUT shown jsonb) AS $$
DECLARE
    names constant text[] := idempotency._columns(t, idempotency._members(given), place);
    name text;
    detail text;
    hint text;
BEGIN
    BEGIN
        FOREACH name IN ARRAY names LOOP
            given := given || jsonb_build_object(name, idempotency._readable(given -> name, (t #>> ARRAY['columns', name, 'type'])::oid));
        END LOOP;
        shown := idempotency._as_stored(t, nullif(given, '{}'));
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR undefined_column THEN
        IF cardinality(names) > 1 THEN
            PERFORM idempotency._read_row(t, idempotency._only(given, ARRAY[c]), place, '{}') FROM unnest(names) AS c;
        END IF;
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        PERFORM idempotency._blame(name, place, SQLSTATE, SQLERRM, detail, hint);
    END;
    FOREACH name IN ARRAY required LOOP
        IF NOT given ? name THEN
            RAISE null_value_not_allowed USING MESSAGE = format('column "%s" is missing from %s', name, place),
                HINT = 'Give every row a value for each matching and version column.';
        ELSIF given -> name = 'null' THEN
            RAISE null_value_not_allowed USING MESSAGE = format('column "%s" in %s must not be null', name, place),
                HINT = 'Give it a value: null identifies no row and no version.';
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION idempotency._has_order(t jsonb, name text) RETURNS boolean AS $$
BEGIN
    RETURN idempotency._run(t, format('SELECT NULL FROM %s WHERE false ORDER BY g.%I', idempotency._given(t, ARRAY[name]), name)) IS NULL;
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END $$;

-- Each row's rank, from 1, in the order of a key, or else of these columns' types.  Equal rows share one.
CREATE FUNCTION idempotency._ranks(t jsonb, names text[], given jsonb[], u jsonb = NULL) RETURNS integer[] AS $$
BEGIN
    IF cardinality(given) <= 1 THEN
        RETURN array_fill(1, ARRAY[cardinality(given)]);
    END IF;
    RETURN ARRAY(SELECT r::integer FROM jsonb_array_elements(idempotency._run(t, format(
        'SELECT pg_catalog.jsonb_agg(r.rank ORDER BY r.n) FROM (SELECT e.n, pg_catalog.dense_rank() OVER (ORDER BY %s) AS rank '
        'FROM pg_catalog.jsonb_array_elements($1) WITH ORDINALITY AS e (given, n), %s) AS r',
        coalesce(u ->> 'order', idempotency._list('g.%I NULLS FIRST', names)), idempotency._given(t, names, 'e.given')),
        to_jsonb(given))) AS r);
END $$;

-- The operator that a B-tree's operator class has for a strategy: 1 is "less", and 3 is "equal".
CREATE FUNCTION idempotency._operator(class oid, strategy integer) RETURNS text STABLE AS $$
BEGIN
    RETURN (SELECT format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
            FROM pg_opclass AS c
            JOIN pg_amop AS m ON (m.amopfamily, m.amoplefttype, m.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
            JOIN pg_operator AS o ON o.oid = m.amopopr
            WHERE c.oid = class AND m.amopstrategy = strategy);
END $$;

-- The plain unique index on exactly these columns, or the primary key if they are NULL: its columns,
-- a condition that compares the rows "t" and "g" as it does, and its order for "g".
CREATE FUNCTION idempotency._unique_key(t jsonb, names text[]) RETURNS jsonb STABLE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    u jsonb;
BEGIN
    SELECT jsonb_build_object('columns', array_agg(a.attname ORDER BY k.n),
               'matches', string_agg(format('t.%1$s %2$s g.%1$s', x.value, o.equal), ' AND '),
               'order', string_agg(format('g.%s USING %s', x.value, o.less), ', ' ORDER BY k.n))
    INTO u
    FROM pg_index AS i
    CROSS JOIN unnest(i.indkey::smallint[], i.indclass::oid[], i.indcollation::oid[]) WITH ORDINALITY AS k (number, class, collation_id, n)
    JOIN pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = k.number AND k.class IS NOT NULL
    CROSS JOIN format('%I::%s%s', a.attname, idempotency._type_name((idempotency._base_type(a.atttypid, -1)).type, -1),
                      idempotency._collate(k.collation_id)) AS x (value)
    CROSS JOIN LATERAL (SELECT idempotency._operator(k.class, 1), idempotency._operator(k.class, 3)) AS o (less, equal)
    WHERE i.indrelid = (t ->> 'oid')::oid AND i.indisunique AND i.indisvalid AND i.indimmediate
      AND i.indpred IS NULL AND i.indexprs IS NULL AND (names IS NOT NULL OR i.indisprimary)
    GROUP BY i.indexrelid, i.indisprimary
    HAVING names IS NULL OR (array_agg(a.attname::text) @> names COLLATE "C" AND array_agg(a.attname::text) <@ names COLLATE "C")
    ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1;

    IF u IS NULL AND names IS NULL THEN
        RAISE invalid_column_reference USING MESSAGE = format('table "%s" has no primary key', t ->> 'label'),
            HINT = 'Pass the columns of a unique index as "key_columns".';
    ELSIF u IS NULL THEN
        RAISE invalid_column_reference USING
            MESSAGE = format('table "%s" has no usable unique index on (%s)', t ->> 'label', idempotency._list('%I', names)),
            HINT = 'Match on exactly the columns of a unique index, or create one on these.';
    END IF;
    RETURN u;
END $$;

CREATE FUNCTION idempotency._key_columns(u jsonb) RETURNS text[] IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements_text(u -> 'columns'));
END $$;

-- A row's key, for messages.
CREATE FUNCTION idempotency._describe(t jsonb, u jsonb, given jsonb) RETURNS text
RETURN left(idempotency._as_stored(t, idempotency._only(given, idempotency._key_columns(u)))::text, 200);

-- Locks the row that has the key of "given", and returns these columns of it, or NULL if there is none.
CREATE FUNCTION idempotency._lock_row(t jsonb, u jsonb, given jsonb, names text[]) RETURNS jsonb
RETURN idempotency._run(t, format('SELECT %s FROM %s AS t, %s WHERE %s FOR NO KEY UPDATE OF t', idempotency._shown(names),
                                  t ->> 'sql', idempotency._given(t, idempotency._key_columns(u)), u ->> 'matches'), given);

-- Whether a recent transaction is still open, given the low 32 bits of its id.
CREATE FUNCTION idempotency._is_uncommitted(short_id bigint) RETURNS boolean STRICT
RETURN txid_status(txid_current() + (short_id - txid_current())::bit(32)::integer) = 'in progress';

CREATE FUNCTION idempotency._refuse_skipped(t jsonb, u jsonb, given jsonb, verb text) RETURNS void AS $$
DECLARE
    hidden constant boolean := row_security_active((t ->> 'oid')::oid);
BEGIN
    RAISE USING ERRCODE = CASE WHEN hidden THEN '42501' ELSE '09000' END,
        MESSAGE = format('could not %s row %s of table "%s"', verb, idempotency._describe(t, u, given), t ->> 'label'),
        DETAIL = CASE WHEN hidden THEN 'Row-level security or a trigger kept the statement from it.'
                      ELSE 'A trigger or rule skipped it.' END,
        HINT = CASE WHEN hidden THEN 'Check the table''s policies for this role.'
                    ELSE 'Make the trigger return the row, or raise an error of its own.' END;
END $$;

-- Creates a row that _lock_row did not find, and returns these columns of it.  If another transaction
-- was first, it locks and returns that row instead.
--
-- A trigger that returns NULL looks like a conflict, but may have stored the row itself.  So the insert
-- is never sent again, and a row that this transaction wrote meanwhile is not taken for another's.
CREATE FUNCTION idempotency._insert_row(t jsonb, u jsonb, given jsonb, names text[], unwritten text[] = '{}',
    OUT created boolean, OUT stored jsonb) AS $$
DECLARE
    target constant oid := t ->> 'oid';
    key constant text[] := idempotency._key_columns(u);
    written constant text[] := idempotency._members(given - unwritten);
    has_triggers constant boolean := EXISTS (
        SELECT FROM pg_trigger AS g WHERE g.tgtype & 7 = 7   -- BEFORE INSERT, for each row
          AND g.tgrelid = ANY (target || ARRAY(SELECT p.relid::oid FROM pg_partition_tree(target) AS p)));
BEGIN
    stored := idempotency._run(t, format(
        'INSERT INTO %s AS t (%s) %s SELECT %s FROM %s ON CONFLICT (%s) DO NOTHING RETURNING %s',
        t ->> 'sql', idempotency._list('%I', written),
        CASE WHEN (SELECT bool_and(c = ANY (key)) FROM unnest(written) AS c WHERE (t #> ARRAY['columns', c, 'identity'])::boolean)
             THEN 'OVERRIDING SYSTEM VALUE' END,
        idempotency._list('g.%I', written), idempotency._given(t, written), idempotency._list('%I', key),
        idempotency._shown(names)), given);
    created := stored IS NOT NULL;
    IF NOT created THEN
        stored := idempotency._lock_row(t, u, given, names || CASE WHEN has_triggers THEN '{xmin}'::text[] END);
        IF stored IS NULL AND NOT has_triggers AND NOT row_security_active(target) THEN
            RAISE serialization_failure USING HINT = 'Retry the transaction.', MESSAGE = format(
                'row %s of table "%s" was created and deleted during the call', idempotency._describe(t, u, given), t ->> 'label');
        ELSIF stored IS NULL OR idempotency._is_uncommitted((stored ->> 'xmin')::bigint) THEN
            PERFORM idempotency._refuse_skipped(t, u, given, 'write');
        END IF;
        stored := stored - 'xmin';
    ELSIF has_triggers AND idempotency._ranks(t, key, ARRAY[idempotency._as_stored(t, given), stored], u) <> '{1,1}' THEN
        RAISE triggered_data_change_violation USING
            MESSAGE = format('a trigger changed the key of a new row in table "%s"', t ->> 'label'),
            DETAIL = 'A retry would not find the row.', HINT = 'Pass the matching columns as the trigger would store them.';
    END IF;
END $$;

-- Sets the columns "written" of a locked row, and returns the columns "names", or NULL if it was skipped.
CREATE FUNCTION idempotency._update_row(t jsonb, u jsonb, given jsonb, written text[], names text[]) RETURNS jsonb
RETURN idempotency._run(t, format('UPDATE %s AS t SET %s FROM %s WHERE %s RETURNING %s', t ->> 'sql',
                                  idempotency._list('%1$I = g.%1$I', written), idempotency._given(t, idempotency._members(given)),
                                  u ->> 'matches', idempotency._shown(names)), given);

-- increment, add and their batches.
--
-- A batch claims all its keys, in key order, and then writes each row once, in the order of its unique
-- index.  So nobody waits for a key while holding a row, and two batches take rows in the same order.

-- An amount as a value for a column, or an error if the column would round it.  A float stands for
-- the shortest decimal that reads back as it.
CREATE FUNCTION idempotency._exactly(amount numeric, type regtype, typmod integer) RETURNS jsonb STABLE
SET extra_float_digits = 1 AS $$
BEGIN
    IF amount <> (CASE type
        WHEN 'smallint'::regtype THEN amount::smallint
        WHEN 'integer'::regtype THEN amount::integer
        WHEN 'bigint'::regtype THEN amount::bigint
        WHEN 'money'::regtype THEN amount::money::numeric
        WHEN 'real'::regtype THEN amount::real::text::numeric
        WHEN 'double precision'::regtype THEN amount::double precision::text::numeric
        ELSE pg_catalog.numeric(amount, typmod) END) THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('type %s cannot hold %s exactly', format_type(type, typmod), left(amount::text, 100)),
            HINT = 'Round the amount yourself, or give the column a more precise type.';
    END IF;
    RETURN CASE type WHEN 'money'::regtype THEN to_jsonb(amount::money) WHEN 'numeric'::regtype THEN to_jsonb(amount)
                     ELSE to_jsonb(trim_scale(amount)) END;
END $$;

CREATE FUNCTION idempotency._counter_type(t jsonb, name text, OUT type oid, OUT typmod integer) STABLE AS $$
DECLARE
    declared constant oid := t #>> ARRAY['columns', name, 'type'];
BEGIN
    SELECT * INTO type, typmod FROM idempotency._base_type(declared, (t #> ARRAY['columns', name, 'typmod'])::integer);
    IF type <> ALL ('{smallint,integer,bigint,numeric,money,real,double precision}'::regtype[]) THEN
        RAISE datatype_mismatch USING MESSAGE = format('type %s cannot be incremented', declared::regtype),
            HINT = 'Use a column of an integer, numeric, floating-point or money type.';
    END IF;
END $$;

CREATE FUNCTION idempotency._amount(value jsonb, type oid) RETURNS numeric STABLE
RETURN CASE WHEN type = 'money'::regtype AND jsonb_typeof(value) = 'string' AND value ->> 0 ~ '[0-9]'
            THEN (value ->> 0)::money::numeric ELSE (value ->> 0)::numeric END;

-- An event's deltas, checked, as JSON numbers.
CREATE FUNCTION idempotency._read_deltas(t jsonb, deltas jsonb, place text) RETURNS jsonb STRICT AS $$
DECLARE
    names constant text[] := idempotency._columns(t, idempotency._members(deltas), place);
    name text;
    given jsonb;
    base record;
    amount numeric;
    detail text;
    hint text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        given := deltas -> name;
        base := idempotency._counter_type(t, name);
        IF jsonb_typeof(given) NOT IN ('number', 'string') THEN
            RAISE USING ERRCODE = CASE given WHEN 'null' THEN '22004' ELSE '22023' END,
                MESSAGE = format('a delta must be a number, not a JSON %s', jsonb_typeof(given)),
                HINT = 'Pass a number, or leave the column out.';
        END IF;
        amount := idempotency._amount(given, base.type);
        IF scale(amount) IS NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = 'a delta must be a finite number',
                HINT = 'No later delta could undo NaN or infinity, so pass a number.';

        -- The input function of money rounds without a word, which shows in the digits.
        ELSIF base.type = 'money'::regtype AND btrim(regexp_replace(given ->> 0, '[^0-9]', '', 'g'), '0')
                                            <> btrim(regexp_replace(amount::text, '[^0-9]', '', 'g'), '0') THEN
            RAISE numeric_value_out_of_range USING MESSAGE = format('type money cannot hold %s exactly', left(given ->> 0, 100)),
                HINT = 'Round the amount yourself, or give the column a more precise type.';
        END IF;
        PERFORM idempotency._exactly(amount, base.type, base.typmod);
        deltas := deltas || jsonb_build_object(name, amount);
    END LOOP;
    RETURN deltas;
EXCEPTION WHEN data_exception OR datatype_mismatch THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM idempotency._blame(name, place, SQLSTATE, SQLERRM, detail, hint);
END $$;

-- The default of a column, or else of its domain.
CREATE FUNCTION idempotency._default(t jsonb, name text) RETURNS jsonb AS $$
DECLARE
    -- It is printed under the search_path that it then runs under.
    expression constant text := idempotency._run(t, format(
        'SELECT pg_catalog.to_jsonb(coalesce('
        '(SELECT pg_catalog.pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef '
        ' WHERE adrelid OPERATOR(pg_catalog.=) %L AND adnum OPERATOR(pg_catalog.=) %L), '
        '(SELECT pg_catalog.pg_get_expr(typdefaultbin, 0) FROM pg_catalog.pg_type WHERE oid OPERATOR(pg_catalog.=) %L)))',
        t ->> 'oid', t #>> ARRAY['columns', name, 'number'], t #>> ARRAY['columns', name, 'type'])) ->> 0;
    base constant record := idempotency._base_type((t #>> ARRAY['columns', name, 'type'])::oid, (t #> ARRAY['columns', name, 'typmod'])::integer);
BEGIN
    IF expression IS NULL OR (t #> ARRAY['columns', name, 'generated'])::boolean THEN
        RETURN NULL;
    END IF;
    RETURN idempotency._run(t, format('SELECT idempotency._json((%s)::%s)', expression, idempotency._type_name(base.type, base.typmod)));
END $$;

-- The columns that some events change in one row, with their new values.  "stored" is NULL for a new row.
CREATE FUNCTION idempotency._tally(t jsonb, events jsonb[], stored jsonb) RETURNS jsonb AS $$
DECLARE
    changed record;
    base record;
    start jsonb;
    candidates jsonb[];
    ranks integer[];
    best integer;
    tally jsonb := '{}';
BEGIN
    FOR changed IN
        SELECT m.key AS name, p.part, array_agg(jsonb_build_object(m.key, m.value) ORDER BY e.n) AS operands,
               sum(CASE p.part WHEN 'deltas' THEN m.value::numeric END) AS total
        FROM unnest(events) WITH ORDINALITY AS e (event, n), unnest('{deltas,min,max}'::text[]) AS p (part),
             jsonb_each(e.event -> p.part) AS m
        GROUP BY 1, 2
    LOOP
        IF changed.part = 'deltas' THEN
            base := idempotency._counter_type(t, changed.name);
            tally := tally || jsonb_build_object(changed.name, idempotency._exactly(changed.total + coalesce(idempotency._amount(
                coalesce(stored -> changed.name, idempotency._default(t, changed.name)), base.type), 0), base.type, base.typmod));
        ELSE
            -- A new row is as its first event would make it.  Its value goes first, since a tie keeps that.
            start := CASE WHEN stored IS NOT NULL THEN stored -> changed.name
                          WHEN events[1] -> changed.part -> changed.name IS NULL THEN idempotency._default(t, changed.name) END;
            candidates := CASE WHEN start <> 'null' THEN ARRAY[jsonb_build_object(changed.name, start)] END || changed.operands;
            ranks := idempotency._ranks(t, ARRAY[changed.name], candidates);
            best := array_position(ranks, CASE changed.part WHEN 'min' THEN 1 ELSE (SELECT max(r) FROM unnest(ranks) AS r) END);

            -- A stored value that wins is not written back, since JSON may not show all of it.
            IF stored IS NULL OR best > 1 OR start = 'null' THEN
                tally := tally || jsonb_build_object(changed.name, candidates[best] -> changed.name);
            END IF;
        END IF;
    END LOOP;
    RETURN tally;
END $$;

CREATE FUNCTION idempotency._event_columns(event jsonb) RETURNS text[] IMMUTABLE
RETURN idempotency._members((event -> 'match') || coalesce(event -> 'deltas', '{}') || coalesce(event -> 'min', '{}')
                            || coalesce(event -> 'max', '{}'));

-- Applies the events of one row, and returns the columns that any of them names.
CREATE FUNCTION idempotency._apply_to_row(t jsonb, u jsonb, events jsonb[], create_missing boolean) RETURNS jsonb AS $$
DECLARE
    match constant jsonb := events[1] -> 'match';
    names constant text[] := ARRAY(SELECT DISTINCT unnest(idempotency._event_columns(e)) FROM unnest(events) AS e);
    stored jsonb := idempotency._lock_row(t, u, match, names);
    created boolean;
    tally jsonb;
    written jsonb;
BEGIN
    IF stored IS NULL AND NOT create_missing THEN
        PERFORM idempotency._raise('P0002', format('table "%s" has no row %s', t ->> 'label', idempotency._describe(t, u, match)),
            'Create the row first, or pass create_missing => true.', 'It is named by ' || (events[1] ->> 'place') || '.');
    ELSIF stored IS NULL THEN
        SELECT * INTO created, stored FROM idempotency._insert_row(t, u, match || idempotency._tally(t, events, NULL), names);
        IF created THEN
            RETURN stored;
        END IF;
    END IF;
    tally := idempotency._tally(t, events, stored);
    IF tally = '{}' THEN
        RETURN stored;
    END IF;
    written := idempotency._update_row(t, u, match || tally, idempotency._members(tally), names);

    -- Nothing is lost if a trigger skips a write that would change nothing.
    IF written IS NULL AND stored || tally <> stored THEN
        PERFORM idempotency._refuse_skipped(t, u, match, 'update');
    END IF;
    RETURN coalesce(written, stored);
END $$;

-- Reads events by their columns' types and applies them.  Returns each with its "state".
-- An event may have the member "place", which names it in messages.
CREATE FUNCTION idempotency._apply(t jsonb, events jsonb[], create_missing boolean) RETURNS jsonb[] AS $$
DECLARE
    event jsonb;
    suffix text;
    part text;
    name text;
    operations jsonb := '{}';
    shape record;
    same_row record;
    u jsonb;
    stored jsonb;
    n integer;
BEGIN
    FOR i IN 1 .. cardinality(events) LOOP
        event := events[i];
        suffix := concat(' of ' || (event ->> 'place'));
        event := event || jsonb_build_object('match', (idempotency._read_row(
            t, event -> 'match', 'match' || suffix, idempotency._members(event -> 'match'))).given);
        FOREACH part IN ARRAY '{deltas,min,max}'::text[] LOOP
            CONTINUE WHEN NOT event ? part;
            event := event || jsonb_build_object(part, CASE part
                WHEN 'deltas' THEN idempotency._read_deltas(t, event -> part, part || suffix)
                ELSE (idempotency._read_row(t, event -> part, part || suffix, '{}')).given END);
            FOREACH name IN ARRAY idempotency._members(event -> part) LOOP
                IF event -> 'match' ? name THEN
                    RAISE invalid_parameter_value USING
                        MESSAGE = format('column %I is in both match%s and %s', name, suffix, part || suffix),
                        HINT = 'A column either identifies the row or is incremented.';
                ELSIF operations ->> name <> part THEN
                    RAISE invalid_parameter_value USING
                        MESSAGE = format('column %I is in %s, but this call also has it in "%s"', name, part || suffix, operations ->> name),
                        HINT = 'Use one operation for a column in one call.';
                ELSIF event -> part -> name = 'null' THEN
                    PERFORM idempotency._blame(name, part || suffix, '22004', 'the value must not be null', NULL,
                                               'Pass a value, or leave the column out.');
                ELSIF part <> 'deltas' AND NOT operations ? name AND NOT idempotency._has_order(t, name) THEN
                    PERFORM idempotency._blame(name, part || suffix, '42804',
                        format('type %s has no order', (t #>> ARRAY['columns', name, 'type'])::oid::regtype), NULL,
                        'Use min and max on a column whose values can be sorted.');
                END IF;
                operations := operations || jsonb_build_object(name, part);
            END LOOP;
        END LOOP;
        events[i] := event;
    END LOOP;

    FOR shape IN
        SELECT idempotency._members(e.event -> 'match') AS names, array_agg(e.event -> 'match' ORDER BY e.n) AS matches,
               array_agg(e.event ORDER BY e.n) AS events, array_agg(e.n ORDER BY e.n) AS places
        FROM unnest(events) WITH ORDINALITY AS e (event, n) GROUP BY 1 ORDER BY 1
    LOOP
        u := idempotency._unique_key(t, idempotency._columns(t, shape.names, 'match'));
        FOR same_row IN
            SELECT array_agg(e.event ORDER BY e.n) AS events, array_agg(e.n) AS places
            FROM unnest(shape.events, shape.places, idempotency._ranks(t, idempotency._key_columns(u), shape.matches, u)) AS e (event, n, rank)
            GROUP BY e.rank ORDER BY e.rank
        LOOP
            stored := idempotency._apply_to_row(t, u, same_row.events, coalesce(create_missing, true));
            FOREACH n IN ARRAY same_row.places LOOP
                events[n] := events[n] || jsonb_build_object('state', idempotency._only(stored, idempotency._event_columns(events[n])));
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN events;
END $$;

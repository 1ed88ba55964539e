-- Reading callers' JSON as SQL values.
--
-- The server's jsonb_to_record does the reading.  It calls a type's input function, so a value is
-- never cut or rounded to fit, as it would be by a cast.

-- A type without its domains.
CREATE FUNCTION idempotency._base_type(INOUT type oid, INOUT typmod integer) STABLE AS $$
DECLARE
    domain record;
BEGIN
    LOOP
        SELECT t.typbasetype, t.typtypmod INTO domain FROM pg_type AS t WHERE t.oid = type AND t.typtype = 'd';
        EXIT WHEN NOT FOUND;
        type := domain.typbasetype;
        typmod := domain.typtypmod;
    END LOOP;
END $$;

-- A type's name, in a form that means the same under any search_path.  Those of the server's own
-- types that have a modifier are spelt with keywords.
CREATE FUNCTION idempotency._type_name(type oid, typmod integer) RETURNS text STABLE AS $$
BEGIN
    RETURN (SELECT CASE WHEN typmod < 0 THEN format('%s.%I', t.typnamespace::regnamespace, t.typname)
                        ELSE format_type(type, typmod) END
            FROM pg_type AS t WHERE t.oid = type);
END $$;

-- A literal, as an element of an array or a field of a composite value.
CREATE FUNCTION idempotency._quoted(literal text) RETURNS text IMMUTABLE
RETURN '"' || replace(replace(literal, E'\\', E'\\\\'), '"', E'\\"') || '"';

-- The text that a type's input function is given for a JSON value, or NULL for JSON's null.
CREATE FUNCTION idempotency._literal(value jsonb, type oid) RETURNS text STABLE AS $$
DECLARE
    kind constant text := jsonb_typeof(nullif(value, 'null'));
    base record;
    has_date boolean;
    nests boolean;
    unknown_field text;
BEGIN
    SELECT t.oid::regtype AS name, t.typtype, t.typcategory, t.typelem, t.typrelid, t.typbasetype INTO base
    FROM pg_type AS t WHERE t.oid = type;
    has_date := base.name = ANY ('{date,timestamp,timestamptz}'::regtype[]);
    IF kind IS NULL THEN
        RETURN NULL;
    ELSIF base.typtype = 'd' THEN
        RETURN idempotency._literal(value, base.typbasetype);
    ELSIF base.name = ANY ('{json,jsonb}'::regtype[]) THEN
        RETURN value::text;
    ELSIF kind = 'number' AND base.name = ANY ('{smallint,integer,bigint}'::regtype[]) AND min_scale(value::numeric) = 0 THEN
        RETURN CASE base.name WHEN 'smallint'::regtype THEN value::smallint WHEN 'integer'::regtype THEN value::integer
                              ELSE value::bigint END;

    -- Dates and times read digits as fields without separators, so a Unix time would be a day in the far future.
    ELSIF (has_date OR base.name = ANY ('{time,timetz}'::regtype[])) AND value #>> '{}' ~ (CASE
              WHEN kind <> 'number' THEN '^[[:space:]"]*[0-9]{9}' WHEN has_date THEN '^(?![0-9]{8}$)' ELSE '^(?![0-9]{6}$)' END) THEN
        RAISE invalid_datetime_format USING
            MESSAGE = format('the number %s is ambiguous as type %s', left(ltrim(value #>> '{}', E' \t\n\r"'), 40), base.name),
            DETAIL = 'It may count seconds, milliseconds or days, but would be read as a date or time without separators.',
            HINT = CASE WHEN has_date THEN 'Send text such as "2026-07-01T09:30:00Z". In SQL, to_timestamp converts a Unix time.'
                        ELSE 'Send text such as "09:30:00".' END;
    ELSIF kind NOT IN ('array', 'object') OR (base.typcategory <> 'A' AND base.typtype <> 'c') THEN
        RETURN value #>> '{}';
    ELSIF (kind = 'array') <> (base.typcategory = 'A') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('JSON %s does not fit type %s', kind, base.name),
            HINT = 'Pass an array for an array type, and an object for a composite type.';
    ELSIF kind = 'array' THEN
        -- An inner array is a further dimension, unless the elements' type can take it.
        SELECT t.typcategory <> 'A' AND t.oid <> ALL ('{json,jsonb}'::regtype[]) INTO nests
        FROM pg_type AS t WHERE t.oid = (idempotency._base_type(base.typelem, -1)).type;
        IF nests AND value::text ~ '^[][, ]*$' THEN
            RETURN '{}';
        ELSIF nests AND value::text ^@ '[[[[[[[' THEN
            RAISE program_limit_exceeded USING MESSAGE = 'JSON array is nested too deeply for an SQL array',
                HINT = 'Nest at most 6 arrays, or use the type jsonb.';
        ELSIF value @> '[null]' AND current_setting('array_nulls') = 'off' THEN
            RAISE feature_not_supported USING MESSAGE = 'an array cannot hold null while array_nulls is off', HINT = 'Turn it on.';
        ELSIF nests AND (SELECT count(DISTINCT CASE jsonb_typeof(e) WHEN 'array' THEN jsonb_array_length(e) ELSE -1 END) > 1
                      FROM jsonb_array_elements(value) AS e) THEN
            RAISE invalid_parameter_value USING MESSAGE = format('JSON array does not fit an array of %s', base.typelem::regtype),
                DETAIL = 'Its inner arrays differ in length or depth.', HINT = 'Give every inner array the same number of elements.';
        END IF;
        RETURN (SELECT concat('{', string_agg(CASE WHEN nests AND jsonb_typeof(e.value) = 'array' THEN idempotency._literal(e.value, type)
                                  ELSE coalesce(idempotency._quoted(idempotency._literal(e.value, base.typelem)), 'NULL') END,
                                  (SELECT t.typdelim::text FROM pg_type AS t WHERE t.oid = base.typelem) ORDER BY e.n), '}')
                FROM jsonb_array_elements(value) WITH ORDINALITY AS e (value, n));
    END IF;

    unknown_field := (SELECT min(m) FROM jsonb_object_keys(value) AS m WHERE NOT EXISTS (
        SELECT FROM pg_attribute AS a WHERE a.attrelid = base.typrelid AND a.attname = m AND a.attnum > 0 AND NOT a.attisdropped));
    IF unknown_field IS NOT NULL THEN
        RAISE undefined_column USING MESSAGE = format('type %s has no field "%s"', base.name, left(unknown_field, 128)),
            HINT = 'Name each member exactly as the type names its field.';
    END IF;
    RETURN (SELECT concat('(', string_agg(concat(idempotency._quoted(idempotency._literal(value -> a.attname::text, a.atttypid))),
                                          ',' ORDER BY a.attnum), ')')
            FROM pg_attribute AS a WHERE a.attrelid = base.typrelid AND a.attnum > 0 AND NOT a.attisdropped);
END $$;

-- A value for jsonb_to_record, which reads a string as a literal, except for the types of JSON.
CREATE FUNCTION idempotency._readable(value jsonb, type oid) RETURNS jsonb STABLE
RETURN CASE WHEN (idempotency._base_type(type, -1)).type = ANY ('{json,jsonb}'::regtype[]) THEN value
            ELSE to_jsonb(idempotency._literal(value, type)) END;

-- Raises 22023 unless a value is a JSON array, or an object that has members.
CREATE FUNCTION idempotency._check_json(value jsonb, kind text, place text,
    shape text = 'an object keyed by column name, such as {"id": 1}', may_be_empty boolean = false) RETURNS void AS $$
BEGIN
    PERFORM idempotency._require(value IS NOT NULL, place);
    IF jsonb_typeof(value) <> kind THEN
        PERFORM idempotency._raise('22023', format('%s must be a JSON %s, not a JSON %s', place, kind, jsonb_typeof(value)),
            format('Pass %s.', shape),
            CASE WHEN jsonb_typeof(value) = 'string' AND left(value ->> 0, 1) IN ('{', '[')
                 THEN 'The string looks like JSON that was encoded twice.' END);
    ELSIF value = '{}' AND NOT may_be_empty THEN
        RAISE invalid_parameter_value USING MESSAGE = place || ' must not be empty', HINT = 'Name at least one column.';
    END IF;
END $$;

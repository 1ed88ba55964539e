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

-- Prepares a value for jsonb_to_record, which would refuse 7.0 as an integer, read a Unix time as
-- a date in the far future, and drop a field that a composite type lacks.
CREATE FUNCTION idempotency._readable(value jsonb, type oid) RETURNS jsonb STABLE STRICT AS $$
DECLARE
    kind constant text := jsonb_typeof(value);
    base record;
    has_date boolean;
    unknown_field text;
BEGIN
    SELECT t.oid::regtype AS name, t.typtype, t.typcategory, t.typelem, t.typrelid, t.typbasetype INTO base
    FROM pg_type AS t WHERE t.oid = type;
    has_date := base.name = ANY ('{date,timestamp,timestamptz}'::regtype[]);
    IF base.typtype = 'd' THEN
        RETURN idempotency._readable(value, base.typbasetype);
    ELSIF kind = 'number' AND base.name = ANY ('{smallint,integer,bigint}'::regtype[]) AND min_scale(value::numeric) = 0 THEN
        RETURN CASE base.name WHEN 'smallint'::regtype THEN to_jsonb(value::smallint)
                              WHEN 'integer'::regtype THEN to_jsonb(value::integer) ELSE to_jsonb(value::bigint) END;
    ELSIF (has_date OR base.name = ANY ('{time,timetz}'::regtype[])) AND value::text ~ (CASE
              WHEN kind <> 'number' THEN '^([[:space:]"]|[\\][tnr"])*[0-9]{9}'
              WHEN has_date THEN '^(?![0-9]{8}$)' ELSE '^(?![0-9]{6}$)' END) THEN
        RAISE invalid_datetime_format USING
            MESSAGE = format('the number %s is ambiguous as type %s', left(btrim(value #>> '{}'), 40), base.name),
            DETAIL = 'It may count seconds, milliseconds or days, but would be read as a date or time without separators.',
            HINT = CASE WHEN has_date THEN 'Send text such as "2026-07-01T09:30:00Z". In SQL, to_timestamp converts a Unix time.'
                        ELSE 'Send text such as "09:30:00".' END;
    ELSIF kind NOT IN ('array', 'object') OR (base.typcategory <> 'A' AND base.typtype <> 'c') THEN
        RETURN CASE WHEN kind = 'null' OR base.name = ANY ('{json,jsonb}'::regtype[]) THEN value ELSE to_jsonb(value #>> '{}') END;
    ELSIF (kind = 'array') <> (base.typcategory = 'A') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('JSON %s does not fit type %s', kind, base.name),
            HINT = 'Pass an array for an array type, and an object for a composite type.';
    ELSIF kind = 'array' THEN
        RETURN (SELECT coalesce(jsonb_agg(idempotency._readable(
                           e.value, CASE jsonb_typeof(e.value) WHEN 'array' THEN type ELSE base.typelem END) ORDER BY e.n), '[]')
                FROM jsonb_array_elements(value) WITH ORDINALITY AS e (value, n));
    END IF;

    SELECT coalesce(jsonb_object_agg(m.key, idempotency._readable(m.value, a.atttypid)), '{}'),
           min(m.key) FILTER (WHERE a.attnum IS NULL)
    INTO value, unknown_field
    FROM jsonb_each(value) AS m
    LEFT JOIN pg_attribute AS a ON a.attrelid = base.typrelid AND a.attname = m.key AND a.attnum > 0 AND NOT a.attisdropped;
    IF unknown_field IS NOT NULL THEN
        RAISE undefined_column USING MESSAGE = format('type %s has no field "%s"', base.name, left(unknown_field, 128)),
            HINT = 'Name each member exactly as the type names its field.';
    END IF;
    RETURN value;
END $$;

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

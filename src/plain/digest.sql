-- Request digests and make_key.  Both are stored formats, which src/keys/digest.c and make_key.c define.

CREATE FUNCTION idempotency._text_bytes(value text) RETURNS bytea STABLE
RETURN 's'::bytea || int4send(octet_length(convert_to(value, 'UTF8'))) || convert_to(value, 'UTF8');

-- NULL for an array or an object.
CREATE FUNCTION idempotency._scalar_bytes(value jsonb) RETURNS bytea STABLE
RETURN CASE jsonb_typeof(value)
    WHEN 'string' THEN idempotency._text_bytes(value ->> 0)
    WHEN 'number' THEN 'n'::bytea || overlay(numeric_send(value::numeric) PLACING int2send(0::smallint) FROM 7)
    WHEN 'boolean' THEN CASE WHEN value::boolean THEN 't'::bytea ELSE 'f' END
    WHEN 'null' THEN 'z' END;

CREATE FUNCTION idempotency._container_bytes(value jsonb) RETURNS bytea STABLE AS $$
BEGIN
    IF jsonb_typeof(value) = 'array' THEN
        RETURN (SELECT 'a'::bytea || int4send(count(*)::integer) || coalesce(string_agg(
                    coalesce(idempotency._scalar_bytes(e.value), idempotency._json_bytes(e.value)), '' ORDER BY e.n), '')
                FROM jsonb_array_elements(value) WITH ORDINALITY AS e (value, n));
    END IF;

    -- A name's bytes start with its length, so they sort shorter names first.
    RETURN (SELECT 'o'::bytea || int4send(count(*)::integer) || coalesce(string_agg(
                idempotency._text_bytes(m.key) || coalesce(idempotency._scalar_bytes(m.value), idempotency._json_bytes(m.value)),
                '' ORDER BY idempotency._text_bytes(m.key)), '')
            FROM jsonb_each(value) AS m);
END $$;

-- An object's names in the digest's order, which is jsonb's own only in UTF-8.  Otherwise NULL.
CREATE FUNCTION idempotency._ordered_names(value jsonb) RETURNS jsonb STABLE
RETURN CASE WHEN jsonb_typeof(value) = 'object' AND getdatabaseencoding() = 'UTF8'
            THEN jsonb_path_query_array(value, 'strict $.keyvalue().key') END;

-- The bytes that a JSON value adds to a digest.
CREATE FUNCTION idempotency._json_bytes(value jsonb) RETURNS bytea STABLE STRICT KEEP search_path AS $$
DECLARE
    names constant pg_catalog.jsonb := idempotency._ordered_names(value);
    count constant integer := pg_catalog.jsonb_array_length(names);
    name pg_catalog.text;
    member pg_catalog.jsonb;
    bytes pg_catalog.bytea;
BEGIN
    -- A loop is faster than a query, but copies its bytes for each member, so it is for small objects.
    IF count IS NULL OR count OPERATOR(pg_catalog.>) 16 THEN
        RETURN coalesce(idempotency._scalar_bytes(value), idempotency._container_bytes(value));
    END IF;
    bytes := pg_catalog.byteacat('o', pg_catalog.int4send(count));
    FOR i IN 0 .. count OPERATOR(pg_catalog.-) 1 LOOP
        name := pg_catalog.jsonb_array_element_text(names, i);
        member := pg_catalog.jsonb_object_field(value, name);
        bytes := bytes OPERATOR(pg_catalog.||) idempotency._text_bytes(name)
                       OPERATOR(pg_catalog.||) coalesce(idempotency._scalar_bytes(member), idempotency._json_bytes(member));
    END LOOP;
    RETURN bytes;
END $$;

CREATE FUNCTION idempotency._digest(bytes bytea) RETURNS uuid IMMUTABLE
RETURN encode(substr(sha256(bytes), 1, 16), 'hex')::uuid;

CREATE FUNCTION idempotency.make_key(...) AS $$
BEGIN
    PERFORM idempotency._require(parts IS NOT NULL, 'parts');
    IF cardinality(parts) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a key must have at least one part',
            HINT = 'Pass the facts that identify the operation.';
    ELSIF num_nulls(VARIADIC parts) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('part %s of the key must not be null', array_position(ARRAY(SELECT unnest(parts)), NULL)),
            HINT = 'Use coalesce to give a missing fact a value of its own.';
    END IF;
    RETURN (SELECT string_agg(replace(replace(p.part, E'\\', E'\\\\'), ':', E'\\:'), ':' ORDER BY p.n)
            FROM unnest(parts) WITH ORDINALITY AS p (part, n));
END $$;

-- The first eleven paths at which two requests differ.  NULL stands for a member that one of them lacks.
CREATE FUNCTION idempotency._differences(path text, a jsonb, b jsonb) RETURNS text[] STABLE AS $$
DECLARE
    paths text[] := '{}';
    part record;
BEGIN
    IF a = b THEN
        RETURN paths;
    ELSIF (jsonb_typeof(a) = jsonb_typeof(b) AND jsonb_typeof(a) IN ('object', 'array')) IS NOT TRUE THEN
        RETURN ARRAY[path];
    END IF;
    FOR part IN
        SELECT '[' || i || ']' AS step, a -> i AS here, b -> i AS there
        FROM generate_series(0, CASE jsonb_typeof(a) WHEN 'array'
                                THEN greatest(jsonb_array_length(a), jsonb_array_length(b)) - 1 END) AS i
        UNION ALL
        SELECT '.' || CASE WHEN left(m.name, 64) COLLATE "C" ~ '^[A-Za-z_][A-Za-z_0-9]*$' THEN left(m.name, 64)
                           ELSE to_json(left(m.name, 64))::text END, a -> m.name, b -> m.name
        FROM (SELECT jsonb_object_keys(a) WHERE jsonb_typeof(a) = 'object'
              UNION ALL
              SELECT o FROM jsonb_object_keys(CASE jsonb_typeof(b) WHEN 'object' THEN b END) AS o WHERE NOT a ? o) AS m (name)
    LOOP
        paths := paths || idempotency._differences(path || part.step, part.here, part.there);
        EXIT WHEN cardinality(paths) > 10;
    END LOOP;
    RETURN paths[:11];
END $$;

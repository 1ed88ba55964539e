-- Streams.  A stream is a key that never expires, with its position as the result.

CREATE FUNCTION idempotency._position(value numeric, name text, lowest integer) RETURNS numeric STRICT AS $$
BEGIN
    IF min_scale(value) IS DISTINCT FROM 0 OR value < lowest THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be a whole number from %s, not "%s%s"', name, lowest, left(value::text, 40),
                             CASE WHEN length(value::text) > 40 THEN '...' END),
            HINT = 'Make one number of a position that has several parts. For an LSN, subtract ''0/0''.';
    ELSIF value >= 1e100 THEN
        RAISE program_limit_exceeded USING MESSAGE = name || ' has more than 100 digits',
            HINT = 'Number the events with smaller positions.';
    END IF;
    RETURN trim_scale(value);
END $$;

CREATE FUNCTION idempotency.advance(...) AS $$
DECLARE
    until timestamptz;
    entry record;
    k idempotency.keys := idempotency._placeholder(scope, stream);
    reached numeric := -1;
BEGIN
    PERFORM idempotency._check_id(scope, stream, 'stream');
    after := idempotency._position(after, 'after', -1);
    until := idempotency._until(wait);
    PERFORM idempotency._require(upto IS NOT NULL, 'upto');
    upto := idempotency._position(upto, 'upto', 0);

    -- The row lock is logged, so even a call that raises nothing commits as durably as a write.
    entry := idempotency._lock(scope, stream, true, false, until);
    IF entry.state = 'stream' THEN
        IF jsonb_typeof((entry.k).result) IS DISTINCT FROM 'number' THEN
            RAISE data_corrupted USING MESSAGE = idempotency._name(scope, stream) || ' is a stream, but has no position',
                HINT = 'Reset it with idempotency.forget, and advance it to where it was.';
        END IF;
        reached := (entry.k).result::numeric;
    ELSIF entry.state <> 'missing' THEN
        RAISE SQLSTATE 'ID001' USING MESSAGE = idempotency._name(scope, stream) || ' is not a stream',
            DETAIL = 'That name is in use as a key.', HINT = 'Give streams a scope of their own.';
    END IF;

    IF reached < after THEN
        -- A standby may only be behind its primary, so it must not speak of a gap.
        PERFORM idempotency._require_writable(scope, stream);
        RAISE SQLSTATE 'ID011' USING MESSAGE = format('stream "%s" in scope "%s" has a gap', stream, scope),
            DETAIL = format('This batch follows position %s, but the stream is %s.', after,
                            CASE WHEN reached < 0 THEN 'new' ELSE 'at ' || reached END),
            HINT = CASE WHEN reached < 0 THEN 'To start it there, call idempotency.advance without "after".'
                        ELSE 'Read the feed again from the stream''s position.' END;
    ELSIF upto > reached THEN
        k.state := 'o';
        k.written_at := entry.now;
        k.result := to_jsonb(upto);
        PERFORM idempotency._write(k), idempotency._count_key(1);
    END IF;
    RETURN reached;
END $$;

-- Arguments, times and errors.

-- RAISE itself refuses a detail or a hint that is NULL.
CREATE FUNCTION idempotency._raise(code text, message text, hint text, detail text = NULL) RETURNS void AS $$
BEGIN
    IF detail IS NULL AND hint IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message;
    ELSIF detail IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    ELSIF hint IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
    END IF;
    RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint, DETAIL = detail;
END $$;

-- A key, as messages name it.
CREATE FUNCTION idempotency._name(scope text, key text) RETURNS text STABLE
RETURN format('idempotency key "%s" in scope "%s"', key, scope);

CREATE FUNCTION idempotency._time(moment timestamptz) RETURNS text STABLE SET DateStyle = ISO
RETURN moment::text;

-- A session's own formats can round a float, or print a date that another session would misread.
CREATE FUNCTION idempotency._json(value anyelement) RETURNS jsonb STABLE KEEP search_path
SET extra_float_digits = 1 SET DateStyle = ISO SET IntervalStyle = postgres SET bytea_output = hex AS $$
BEGIN
    RETURN pg_catalog.to_jsonb(value);
END $$;

CREATE FUNCTION idempotency._require(given boolean, name text) RETURNS void AS $$
BEGIN
    IF NOT given THEN
        RAISE null_value_not_allowed USING MESSAGE = format('argument "%s" must not be null', name),
            HINT = format('Pass a value for "%s".', name);
    END IF;
END $$;

CREATE FUNCTION idempotency._check_name(value text, name text, max_bytes integer = 1024) RETURNS void AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM idempotency._require(false, name);
    ELSIF octet_length(value) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('idempotency %s must not be empty', name),
            HINT = format('Pass a %s of 1 to %s bytes.', name, max_bytes);
    ELSIF octet_length(value) > max_bytes THEN
        RAISE program_limit_exceeded USING MESSAGE = format('idempotency %s is too long', name),
            DETAIL = format('It has %s bytes, and the limit is %s.', octet_length(value), max_bytes),
            HINT = format('Pass a shorter %s, such as a hash of this one.', name);
    END IF;
END $$;

CREATE FUNCTION idempotency._check_id(scope text, key text, key_name text = 'key') RETURNS void AS $$
BEGIN
    PERFORM idempotency._check_name(scope, 'scope', 255), idempotency._check_name(key, key_name);
END $$;

-- Whether _check_id would pass.  The planner inlines this, which spares the busiest functions three calls.
CREATE FUNCTION idempotency._is_id(scope text, key text) RETURNS boolean IMMUTABLE
RETURN (octet_length(scope) BETWEEN 1 AND 255 AND octet_length(key) BETWEEN 1 AND 1024) IS TRUE;

CREATE FUNCTION idempotency._check_elements(elements text[], name text) RETURNS void AS $$
BEGIN
    PERFORM idempotency._require(elements IS NOT NULL, name);
    IF num_nulls(VARIADIC elements) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = format('argument "%s" must not contain nulls', name),
            HINT = 'Remove them, for example with array_remove.';
    END IF;
END $$;

-- The word that an option names.  The first word is the default.
CREATE FUNCTION idempotency._option(given text, name text, VARIADIC words text[]) RETURNS text AS $$
DECLARE
    trimmed constant text := btrim(coalesce(given, words[1]), E' \t\n\r\f');
BEGIN
    IF lower(trimmed COLLATE "C") <> ALL (words) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown value for %s: "%s"', name, left(trimmed, 64)),
            HINT = format('Use one of ''%s''.', array_to_string(words, ''', '''));
    END IF;
    RETURN lower(trimmed COLLATE "C");
END $$;

CREATE FUNCTION idempotency._check_duration(span interval, name text) RETURNS void AS $$
BEGIN
    PERFORM idempotency._require(span IS NOT NULL, name);
    IF span <= '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = name || ' must be positive',
            HINT = 'Pass an interval such as ''30 seconds'' or ''7 days''.';
    END IF;
END $$;

-- The end of a span, or NULL for never.  A day is 24 hours.  Months follow the calendar in UTC,
-- unless mixed signs could make that end before the start.
CREATE FUNCTION idempotency._after(start timestamptz, span interval) RETURNS timestamptz IMMUTABLE
RETURN timezone(interval '0', timezone(interval '0', start) + CASE
    WHEN span >= '1000 years' THEN NULL
    WHEN date_trunc('month', span) >= '0' AND date_part('day', span) >= 0 AND span >= date_trunc('day', span) THEN span
    ELSE span - date_trunc('month', span)
         + (date_part('year', span) * 12 + date_part('month', span)) * interval '30 days' END);

-- The end of a "wait" or a "retry_in" that starts now.  NULL is never.
CREATE FUNCTION idempotency._until(span interval, name text = 'wait') RETURNS timestamptz STRICT AS $$
BEGIN
    IF span < '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = name || ' must not be negative',
            HINT = 'Pass ''0'' or an interval such as ''5 seconds''.';
    END IF;
    RETURN idempotency._after(clock_timestamp(), span);
END $$;

-- Any session may SET a name with a dot in it, with no library.  After RESET its value is empty.
CREATE FUNCTION idempotency._setting(name text) RETURNS text STABLE
RETURN nullif(current_setting(name, true), '');

-- The empty path decompresses a value, which then counts at its full size.
CREATE FUNCTION idempotency._size(value jsonb) RETURNS integer STABLE
RETURN coalesce(pg_column_size(value #> '{}') - 4, 0);

CREATE FUNCTION idempotency._size_limit() RETURNS bigint STABLE
RETURN coalesce(pg_size_bytes(idempotency._setting('idempotency.max_result_size')), 16 * 1024 * 1024);

CREATE FUNCTION idempotency._check_size(scope text, key text, what text, size bigint) RETURNS void AS $$
BEGIN
    IF size > idempotency._size_limit() THEN
        RAISE program_limit_exceeded USING MESSAGE = format('%s for %s is too large', what, idempotency._name(scope, key)),
            DETAIL = format('It has %s bytes or more, and the limit is %s.', size, idempotency._size_limit()),
            HINT = 'Store a reference to the data, or raise idempotency.max_result_size.';
    END IF;
END $$;

-- True on a standby too.
CREATE FUNCTION idempotency._is_read_only() RETURNS boolean STABLE
RETURN current_setting('transaction_read_only') = 'on';

CREATE FUNCTION idempotency._require_writable(scope text, key text) RETURNS void AS $$
BEGIN
    IF idempotency._is_read_only() THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = format('cannot write %s in a read-only transaction',
                             CASE WHEN key IS NULL THEN 'idempotency keys' ELSE idempotency._name(scope, key) END),
            HINT = CASE WHEN pg_is_in_recovery() THEN 'Send the request to the primary server.'
                        ELSE 'Use a read-write transaction.' END;
    END IF;
END $$;

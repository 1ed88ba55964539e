-- The entry points of increment.sql: reading callers' events, and claiming their keys.
--
-- Nothing here looks at the target's columns, so that a repeat is recognized whatever has become of them.

CREATE FUNCTION idempotency._event(match jsonb, deltas jsonb) RETURNS jsonb AS $$
BEGIN
    PERFORM idempotency._check_json(match, 'object', 'match'), idempotency._check_json(deltas, 'object', 'deltas');
    RETURN jsonb_build_object('match', match, 'deltas', deltas);
END $$;

-- Checks an array of events, which have keys, or of changes.  Returns them with the member "place",
-- and without the operations that are null or empty.
CREATE FUNCTION idempotency._events(given jsonb, noun text) RETURNS jsonb[] AS $$
DECLARE
    keyed constant boolean := noun = 'event';
    example constant text := format('{%s"match": {"id": 1}, "deltas": {"total": 5}}', CASE WHEN keyed THEN '"key": "evt-1", ' END);
    hint constant text := format('Write each %s as %s.', noun, example);
    events jsonb[] := '{}';
    event jsonb;
    place text;
    operations text[];
    name text;
BEGIN
    PERFORM idempotency._check_json(given, 'array', noun || 's', format('[%s, ...]', example));
    FOR event IN SELECT jsonb_array_elements(given) LOOP
        place := format('%s %s', noun, cardinality(events) + 1);
        PERFORM idempotency._check_json(event, 'object', place, example, may_be_empty => true);
        IF keyed AND jsonb_typeof(event -> 'key') NOT IN ('null', 'string', 'number') THEN
            RAISE invalid_parameter_value USING HINT = hint,
                MESSAGE = format('key of %s must be a JSON string or number, not a JSON %s', place, jsonb_typeof(event -> 'key'));
        ELSIF keyed AND event -> 'key' <> 'null' THEN
            IF jsonb_typeof(event -> 'key') = 'number' THEN
                event := event || jsonb_build_object('key', trim_scale((event -> 'key')::numeric)::text);
            END IF;
            PERFORM idempotency._check_name(event ->> 'key', 'key of ' || place);
        END IF;
        name := (idempotency._members(event - ARRAY['match', 'deltas', 'min', 'max', CASE WHEN keyed THEN 'key' END]))[1];
        IF name IS NOT NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = format('%s has the unknown member "%s"', place, left(name, 64)), HINT = hint;
        END IF;

        -- If it has no operation, one of them is checked anyway, to say what is wrong with it.
        operations := ARRAY(SELECT o FROM unnest('{deltas,min,max}'::text[]) AS o WHERE event -> o NOT IN ('null', '{}'));
        IF operations = '{}' THEN
            operations := ARRAY[CASE WHEN event ? 'deltas' THEN 'deltas' WHEN event ? 'min' THEN 'min'
                                     WHEN event ? 'max' THEN 'max' ELSE 'deltas' END];
        END IF;
        FOREACH name IN ARRAY CASE WHEN keyed THEN '{key,match}'::text[] ELSE '{match}' END || operations LOOP
            IF NOT event ? name THEN
                RAISE invalid_parameter_value USING MESSAGE = format('%s has no "%s"', place, name), HINT = hint;
            ELSIF event -> name = 'null' THEN
                RAISE null_value_not_allowed USING MESSAGE = format('%s of %s must not be null', name, place), HINT = hint;
            ELSIF name <> 'key' THEN
                PERFORM idempotency._check_json(event -> name, 'object', format('%s of %s', name, place));
            END IF;
        END LOOP;
        events := events || (idempotency._only(event, '{key,match}' || operations) || jsonb_build_object('place', place));
    END LOOP;
    RETURN events;
END $$;

-- Claims the events' keys, applies those that are new, and finishes their keys.
CREATE FUNCTION idempotency._increment(path text, scope text, target regclass, events jsonb[], wait interval,
    ttl interval, create_missing boolean, skips_mismatch boolean)
RETURNS TABLE (key text, applied boolean, state jsonb, mismatch boolean) AS $$
DECLARE
    until constant timestamptz := idempotency._until(wait);
    policy constant idempotency._policies := idempotency._policy(scope, ttl);
    name constant text[] := idempotency._recorded_name(target);
    given record;
    k idempotency.keys;
    granted idempotency.keys;                                   -- the latest grant
    granted_place integer;
    answers "char"[] := array_fill(NULL::"char", ARRAY[cardinality(events)]);   -- as _begin gives them
    states jsonb[] := array_fill(NULL::jsonb, ARRAY[cardinality(events)]);
    sources integer[] := array_fill(NULL::integer, ARRAY[cardinality(events)]); -- whose state each event gets
    new_places integer[];
    done jsonb[];
    n integer;
BEGIN
    FOR given IN
        SELECT e.n, e.event ->> 'key' AS key, e.event - 'key' - 'place' AS parts, idempotency._digest(
                   idempotency._text_bytes(name[1]) || idempotency._text_bytes(name[2]) || idempotency._json_bytes(e.event -> 'match')
                   || coalesce(idempotency._json_bytes(e.event -> 'deltas'), '')
                   || coalesce(idempotency._text_bytes('min') || idempotency._json_bytes(e.event -> 'min'), '')
                   || coalesce(idempotency._text_bytes('max') || idempotency._json_bytes(e.event -> 'max'), '')) AS digest
        FROM unnest(events) WITH ORDINALITY AS e (event, n) ORDER BY e.event ->> 'key' COLLATE "C", e.n
    LOOP
        IF given.key COLLATE "C" IS DISTINCT FROM granted.key THEN
            k := idempotency._begin(scope, given.key, 'n', given.digest,
                                    given.parts || jsonb_build_object('target', format('%I.%I', VARIADIC name)),
                                    until, policy, true, skips_mismatch);
            answers[given.n] := k.state;
            states[given.n] := k.result;
            sources[given.n] := given.n;
            IF k.state = 'p' THEN
                granted := k;
                granted_place := given.n;
            END IF;
        ELSIF given.digest = granted.digest THEN
            answers[given.n] := 'c';
            sources[given.n] := granted_place;
        ELSIF NOT skips_mismatch THEN
            RAISE SQLSTATE 'ID001' USING MESSAGE = idempotency._name(scope, given.key) || ' was used with a different request',
                DETAIL = format('Events %s and %s of this batch share it.', granted_place, given.n),
                HINT = 'Give each event its own key, or pass on_mismatch => ''skip''.';
        END IF;
    END LOOP;

    new_places := array_positions(answers, 'p');
    IF new_places <> '{}' THEN
        done := idempotency._apply(idempotency._target(path, target),
            ARRAY(SELECT e.event FROM unnest(events, answers) AS e (event, answer) WHERE e.answer = 'p'), create_missing);
        FOR i IN 1 .. cardinality(new_places) LOOP
            n := new_places[i];
            states[n] := done[i] -> 'state';
            PERFORM idempotency._finish(scope, events[n] ->> 'key', 'c', states[n], NULL,
                jsonb_build_array(name[1], name[2], events[n] -> 'match', coalesce(done[i] -> 'deltas', '{}')));
        END LOOP;
    END IF;
    FOR i IN 1 .. cardinality(events) LOOP
        key := events[i] ->> 'key';
        applied := answers[i] IS NOT DISTINCT FROM 'p';
        state := states[sources[i]];
        mismatch := answers[i] IS NULL;
        RETURN NEXT;
    END LOOP;
END $$;

-- The public functions keep the caller's search_path, in order to pass it on.
CREATE FUNCTION idempotency.increment(...) KEEP search_path AS $$
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require(target IS NOT NULL, 'target');
    SELECT i.applied, i.state INTO applied, state FROM idempotency._increment(
        pg_catalog.current_setting('search_path'), scope, target,
        ARRAY[pg_catalog.jsonb_set(idempotency._event(match, deltas), '{key}', pg_catalog.to_jsonb(key))],
        wait, ttl, create_missing, false) AS i;
END $$;

CREATE FUNCTION idempotency.increment_batch(...) KEEP search_path AS $$
BEGIN
    PERFORM idempotency._check_name(scope, 'scope', 255), idempotency._require(target IS NOT NULL, 'target');
    RETURN QUERY SELECT * FROM idempotency._increment(
        pg_catalog.current_setting('search_path'), scope, target, idempotency._events(events, 'event'),
        wait, ttl, create_missing,
        idempotency._option(on_mismatch, 'on_mismatch', 'error', 'skip') OPERATOR(pg_catalog.=) 'skip');
END $$;

CREATE FUNCTION idempotency._add(path text, target regclass, events jsonb[], create_missing boolean,
    caller text, otherwise text) RETURNS SETOF jsonb AS $$
BEGIN
    -- A repeated batch of a stream leaves no changes, and its caller need not test for that.
    IF cardinality(events) > 0 AND idempotency._keys_used() <= 0 THEN
        RAISE SQLSTATE 'ID003' USING MESSAGE = caller || ' needs an idempotency key in the same transaction',
            DETAIL = 'This transaction has claimed no key, so a retry would add again. A replayed key does not count.',
            HINT = format('Call it only after claim or once has answered true, or %s.', otherwise);
    END IF;
    RETURN QUERY SELECT e -> 'state' FROM unnest(idempotency._apply(idempotency._target(path, target), events, create_missing)) AS e;
END $$;

CREATE FUNCTION idempotency.add(...) KEEP search_path AS $$
BEGIN
    PERFORM idempotency._require(target IS NOT NULL, 'target');
    RETURN (SELECT * FROM idempotency._add(pg_catalog.current_setting('search_path'), target,
        ARRAY[idempotency._event(match, deltas)], create_missing, 'add', 'use increment'));
END $$;

CREATE FUNCTION idempotency.add_batch(...) KEEP search_path AS $$
BEGIN
    PERFORM idempotency._require(target IS NOT NULL, 'target');
    RETURN QUERY SELECT * FROM idempotency._add(pg_catalog.current_setting('search_path'), target,
        idempotency._events(changes, 'change'), create_missing, 'add_batch', 'advance has raised a position');
END $$;

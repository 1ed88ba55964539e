-- put: writing rows as they should be, unless they are out of date.
--
-- A "rival" is one of the rows that a call gives for one key.  It is an object with the members "given",
-- "shown" (the same as the table would give it back), "place" for messages, and "rank" of its version.

-- Raises ID008 if a rival differs from another of its version in any of these columns.
CREATE FUNCTION idempotency._check_tie(t jsonb, u jsonb, rival jsonb, other jsonb, names text[]) RETURNS void AS $$
DECLARE
    name constant text := (idempotency._differing(t, u, rival, other, names))[1];
BEGIN
    IF name IS NOT NULL THEN
        RAISE SQLSTATE 'ID008' USING
            MESSAGE = format('row %s of table "%s" has two contents for one version',
                             idempotency._describe(t, u, rival -> 'given'), t ->> 'label'),
            DETAIL = CASE WHEN rival -> 'shown' ? name AND other -> 'shown' ? name
                THEN format('Column "%s" is %s in %s, but %s in %s.', name, left((rival -> 'shown' -> name)::text, 200),
                            rival ->> 'place', left((other -> 'shown' -> name)::text, 200), other ->> 'place')
                ELSE format('Column "%s" is in only one of %s and %s.', name, other ->> 'place', rival ->> 'place') END,
            HINT = 'Add a tiebreaker to "version", or pass on_tie => ''keep'' or ''overwrite''.';
    END IF;
END $$;

-- Those of the columns in which two rivals differ.  Their keys are equal, however they are spelt.
CREATE FUNCTION idempotency._differing(t jsonb, u jsonb, rival jsonb, other jsonb, names text[]) RETURNS text[] AS $$
BEGIN
    RETURN ARRAY(SELECT c FROM unnest(idempotency._columns(t, names, 'row')) AS c
                 WHERE NOT u -> 'columns' ? c AND rival -> 'shown' -> c IS DISTINCT FROM other -> 'shown' -> c);
END $$;

-- Merges rivals, as if they had been sent one by one, and judges them against the stored row, if any.
-- Returns the merged rival, or else what became of it: "stale" or "unchanged".
CREATE FUNCTION idempotency._merge(t jsonb, u jsonb, rivals jsonb[], stored jsonb, version text[], on_tie text) RETURNS jsonb AS $$
DECLARE
    ties_lose constant boolean := version IS NOT NULL AND on_tie <> 'overwrite';
    in_table constant jsonb := jsonb_build_object('shown', stored, 'place', 'the table');
    ranks integer[];
    stored_rank integer := 0;
    rival jsonb;
    merged jsonb;
    last_used jsonb;
    overwritten text[] := '{}';     -- by newer versions than that of last_used
BEGIN
    IF version IS NOT NULL THEN
        ranks := idempotency._ranks(t, version, ARRAY(SELECT r -> 'given' FROM unnest(rivals) AS r) || array_remove(ARRAY[stored], NULL));
        stored_rank := coalesce(ranks[cardinality(rivals) + 1], 0);
    END IF;

    -- The row that prevails comes first: the newest, and of equals the one that on_tie chooses.
    FOR rival IN SELECT r.rival || jsonb_build_object('rank', coalesce(r.rank, 1))
                 FROM unnest(rivals, ranks) WITH ORDINALITY AS r (rival, rank, n) WHERE r.rival IS NOT NULL
                 ORDER BY r.rank DESC, CASE WHEN ties_lose THEN r.n ELSE -r.n END LOOP
        IF merged IS NULL THEN
            merged := rival;
            last_used := rival;
        ELSIF (rival -> 'rank')::integer < stored_rank THEN
            EXIT;
        ELSIF ties_lose AND rival -> 'rank' = last_used -> 'rank' THEN
            PERFORM idempotency._check_tie(t, u, rival, last_used, idempotency._members(
                ((rival -> 'shown') || CASE WHEN overwritten = '{}' THEN last_used -> 'shown' ELSE '{}' END) - overwritten))
            WHERE on_tie = 'error';
        ELSIF ties_lose AND (rival -> 'rank')::integer = stored_rank THEN
            PERFORM idempotency._check_tie(t, u, rival, in_table, idempotency._members(
                (rival -> 'shown') - idempotency._members(merged -> 'shown')))
            WHERE on_tie = 'error';
            EXIT;
        ELSE
            overwritten := idempotency._members(merged -> 'shown');
            last_used := rival;
            merged := merged || jsonb_build_object('given', (rival -> 'given') || (merged -> 'given'),
                                                   'shown', (rival -> 'shown') || (merged -> 'shown'));
        END IF;
    END LOOP;

    IF (merged -> 'rank')::integer < stored_rank THEN
        RETURN '"stale"';
    ELSIF (merged -> 'rank')::integer > stored_rank THEN
        RETURN merged;
    ELSIF idempotency._differing(t, u, merged, in_table, idempotency._members(merged -> 'shown')) = '{}' THEN
        RETURN '"unchanged"';
    ELSIF on_tie = 'error' THEN
        PERFORM idempotency._check_tie(t, u, merged, in_table, idempotency._members(merged -> 'shown'));
    END IF;
    RETURN CASE on_tie WHEN 'keep' THEN '"stale"' ELSE merged END;
END $$;

-- Puts the rivals for one key, and returns which of put's counts the newest goes to.
CREATE FUNCTION idempotency._put_row(t jsonb, u jsonb, rivals jsonb[], version text[], on_tie text) RETURNS text AS $$
DECLARE
    names constant text[] := ARRAY(SELECT DISTINCT jsonb_object_keys(r -> 'given') FROM unnest(rivals) AS r);
    generated constant text[] := ARRAY(SELECT c FROM unnest(names) AS c WHERE (t #> ARRAY['columns', c, 'generated'])::boolean);
    stored jsonb := idempotency._lock_row(t, u, rivals[1] -> 'given', names);
    created boolean := false;
    merged jsonb;
    changed text[];
    name text;
BEGIN
    IF stored IS NULL THEN
        merged := idempotency._merge(t, u, rivals, NULL, version, on_tie);
        SELECT * INTO created, stored FROM idempotency._insert_row(t, u, merged -> 'given', names, generated);
    END IF;
    IF NOT created THEN
        merged := idempotency._merge(t, u, rivals, stored, version, on_tie);
        IF jsonb_typeof(merged) = 'string' THEN
            RETURN merged ->> 0;
        END IF;

        -- As text, 1.5 differs from 1.50.  That is no reason to write a key column, which few callers may do.
        changed := ARRAY(SELECT m.key FROM jsonb_each((merged -> 'shown') - generated) AS m
                         WHERE m.value <> stored -> m.key OR (m.value::text <> (stored -> m.key)::text AND NOT u -> 'columns' ? m.key));
        IF changed <> '{}' THEN
            stored := idempotency._update_row(t, u, merged -> 'given', changed, names);
            PERFORM idempotency._refuse_skipped(t, u, merged -> 'given', 'update') WHERE stored IS NULL;
        END IF;
    END IF;

    -- What an older rival says of a generated column says nothing of the merged row.
    FOREACH name IN ARRAY generated LOOP
        IF (cardinality(rivals) = 1 OR u -> 'columns' ? name) AND merged -> 'shown' -> name <> stored -> name THEN
            RAISE generated_always USING MESSAGE = format('column "%s" in %s is a generated column', name, merged ->> 'place'),
                DETAIL = format('It is given as %s, but comes to %s.', merged -> 'shown' -> name, stored -> name),
                HINT = 'Leave it out.';
        END IF;
    END LOOP;
    RETURN CASE WHEN created THEN 'inserted' WHEN changed = '{}' THEN 'unchanged' ELSE 'updated' END;
END $$;

-- An argument that lists columns, in the order given.  NULL stays NULL.
CREATE FUNCTION idempotency._column_list(t jsonb, names text[], argument text) RETURNS text[] STRICT AS $$
BEGIN
    PERFORM idempotency._check_elements(names, argument), idempotency._columns(t, names, argument);
    IF cardinality(names) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = argument || ' must not be empty', HINT = 'Name at least one column, or pass NULL.';
    END IF;
    RETURN ARRAY(SELECT g.name FROM unnest(names) WITH ORDINALITY AS g (name, n) GROUP BY 1 ORDER BY min(g.n));
END $$;

CREATE FUNCTION idempotency._put(path text, target regclass, given jsonb, key_columns text[], version text[], on_tie text,
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT stale bigint) AS $$
DECLARE
    t jsonb;
    u jsonb;
    one_row jsonb;
    shown jsonb;
    name text;
    place text;
    all_rows jsonb[] := '{}';
    rivals jsonb[] := '{}';
    verdicts text[] := '{}';
    same_key jsonb[];
BEGIN
    PERFORM idempotency._require(target IS NOT NULL, 'target'), idempotency._require(given IS NOT NULL, 'rows');
    IF idempotency._is_read_only() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot execute put() in a read-only transaction';
    END IF;
    t := idempotency._target(path, target);
    u := idempotency._unique_key(t, idempotency._column_list(t, key_columns, 'key_columns'));
    key_columns := idempotency._key_columns(u);
    version := idempotency._column_list(t, version, 'version');
    FOR name IN SELECT c FROM unnest(version) AS c WHERE NOT idempotency._has_order(t, c) LOOP
        RAISE undefined_function USING MESSAGE = format('column "%s" cannot be a version', name), HINT = 'Use other columns.',
            DETAIL = format('Its type %s has no ordering operator.', (t #>> ARRAY['columns', name, 'type'])::oid::regtype);
    END LOOP;
    on_tie := idempotency._option(on_tie, 'on_tie', 'error', 'keep', 'overwrite');
    IF jsonb_typeof(given) <> 'object' THEN
        PERFORM idempotency._check_json(given, 'array', 'rows', 'an array of objects keyed by column name');
    END IF;

    FOR one_row IN SELECT jsonb_array_elements('[]' || given) LOOP
        place := 'row ' || cardinality(rivals) + 1;
        PERFORM idempotency._check_json(one_row, 'object', place, may_be_empty => true);
        SELECT * INTO one_row, shown FROM idempotency._read_row(t, one_row, place, key_columns || version);
        all_rows := all_rows || one_row;
        rivals := rivals || jsonb_build_object('given', one_row, 'shown', shown, 'place', place);
    END LOOP;

    -- In key order, so that two calls cannot deadlock.
    FOR same_key IN
        SELECT array_agg(r.rival ORDER BY r.n)
        FROM unnest(rivals, idempotency._ranks(t, key_columns, all_rows, u)) WITH ORDINALITY AS r (rival, rank, n)
        GROUP BY r.rank ORDER BY r.rank
    LOOP
        verdicts := verdicts || idempotency._put_row(t, u, same_key, version, on_tie);
    END LOOP;
    inserted := cardinality(array_positions(verdicts, 'inserted'));
    updated := cardinality(array_positions(verdicts, 'updated'));
    unchanged := cardinality(array_positions(verdicts, 'unchanged'));
    stale := cardinality(rivals) - inserted - updated - unchanged;
END $$;

CREATE FUNCTION idempotency.put(...) KEEP search_path AS $$
BEGIN
    SELECT * INTO inserted, updated, unchanged, stale
    FROM idempotency._put(pg_catalog.current_setting('search_path'), target, rows, key_columns, version, on_tie);
END $$;

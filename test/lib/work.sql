\ir setup.sql
\set ECHO none
-- The start of sql/lease_*.sql and sql/task_*.sql, whose wide rows need their column names.
\pset tuples_only off
SET search_path = idempotency;
SET IntervalStyle = postgres;

-- Lets time pass for a scope, by moving its stored times back.
CREATE PROCEDURE pg_temp.pass(scope text, span interval) LANGUAGE sql AS $$
    UPDATE keys SET expires_at = expires_at - span, written_at = written_at - span,
        spent_at = spent_at - span, work_started_at = work_started_at - span
    WHERE scope = pass.scope;
    UPDATE _work SET lease_until = lease_until - span, run_at = run_at - span,
        stops_at = stops_at - span, expires_at = expires_at - span,
        submitted_at = submitted_at - span, first_due = first_due - span,
        due_at = due_at - span, deadline_at = deadline_at - span,
        spent_at = spent_at - span, unknown_at = unknown_at - span
    WHERE scope = pass.scope;
$$;

CREATE FUNCTION pg_temp.fence(scope text, key text) RETURNS bigint LANGUAGE sql AS $$
    SELECT fence FROM _work WHERE scope = $1 AND key = $2;
$$;

-- The keys that one take returns, in its order.
CREATE FUNCTION pg_temp.taken(queue text, max_tasks integer = 100, min_priority integer = 0,
    max_priority integer = 100, max_running integer = NULL) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(key, ' ' ORDER BY ordinality), '-')
    FROM take(queue, '1 hour', max_tasks, '0', min_priority, max_priority, max_running)
        WITH ORDINALITY;
$$;

CREATE PROCEDURE pg_temp.finish(scope text, key text) LANGUAGE sql AS $$
    SELECT complete(scope, key, '"done"', pg_temp.fence(scope, key));
$$;

-- Whole hours from now, which a slow machine does not change.
CREATE FUNCTION pg_temp.hours(moment timestamptz) RETURNS integer LANGUAGE sql AS $$
    SELECT round(extract(epoch FROM moment - clock_timestamp()) / 3600)::integer;
$$;

-- What each call on a fence would answer.
CREATE FUNCTION pg_temp.with_fence(scope text, key text, fence bigint,
    OUT renew text, OUT checkpoint text, OUT complete text, OUT fail text, OUT release text)
LANGUAGE sql AS $$
    SELECT pg_temp.try(format($q$SELECT '' FROM renew(%L, %L, %L, '1 hour')$q$, $1, $2, $3)),
           pg_temp.try(format($q$SELECT '' FROM checkpoint(%L, %L, %L, 'x')$q$, $1, $2, $3)),
           pg_temp.try(format($q$SELECT complete(%L, %L, '"new"', %L)$q$, $1, $2, $3)),
           pg_temp.try(format($q$SELECT fail(%L, %L, '"new"', %L)$q$, $1, $2, $3)),
           pg_temp.try(format($q$SELECT release(%L, %L, %L)$q$, $1, $2, $3));
$$;
\set ECHO all

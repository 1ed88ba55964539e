-- The query behind top_growth.  Its parameters are the table, the column, the start of the period,
-- the table's timestamptz columns, and how many rows to return.  search_path is fixed.
--
-- A row is known by its matching columns as they were stored, not as callers spelt them.  A
-- timestamptz is still spelt in each writer's time zone, so it is read again before grouping.
WITH written AS MATERIALIZED (
    SELECT state - ARRAY(SELECT name FROM jsonb_object_keys(state) AS name WHERE NOT match ? name) AS match,
           (deltas -> $2)::numeric AS delta
    FROM idempotency.increments
    WHERE target = $1 AND deltas ? $2 AND applied_at >= $3)
SELECT (SELECT jsonb_object_agg(key, CASE WHEN key = ANY ($4) THEN to_jsonb((value #>> '{}')::timestamptz)
                                          ELSE value END)
        FROM jsonb_each(match)),
       sum(growth), sum(events)::bigint
FROM (SELECT match, sum(delta) AS growth, count(*) AS events FROM written GROUP BY 1) AS spelt
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT $5

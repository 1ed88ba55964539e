-- Compares both runs' tables with the events, and fails unless the protected run is exact.
CREATE TEMP VIEW outcome (kind, target, plain, protected) AS
SELECT 'payment', id, a.cents, b.cents
FROM plain.accounts AS a FULL JOIN protected.accounts AS b USING (id)
UNION ALL
SELECT 'view', page, a.views, b.views
FROM plain.counters AS a FULL JOIN protected.counters AS b USING (page);

CREATE TEMP VIEW comparison AS
SELECT *
FROM outcome
FULL JOIN (SELECT kind, target, sum(amount) AS expected FROM protected.events GROUP BY 1, 2) AS e
    USING (kind, target);

\echo
\pset footer off
SELECT CASE kind WHEN 'payment' THEN 'cents paid' ELSE 'page views' END AS total,
       sum(expected) AS "right answer",
       sum(plain) AS "without idempotency",
       sum(protected) AS "with idempotency"
FROM comparison
GROUP BY kind
ORDER BY kind;

DO $$
BEGIN
    IF EXISTS (SELECT FROM comparison WHERE protected IS DISTINCT FROM coalesce(expected, 0)) THEN
        RAISE EXCEPTION 'an account or a counter is wrong with idempotency';
    END IF;
END
$$;
\echo With idempotency, every account and every counter is exact.

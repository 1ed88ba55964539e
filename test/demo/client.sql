-- Sends one client's outstanding deliveries. Now and then its connection is killed between the
-- work and the COMMIT. psql runs each cell as a statement, and skips those that are NULL.
SELECT 'BEGIN',
       format(template, key, target, amount),
       CASE WHEN random() < 0.02
            THEN $$SELECT nextval('kills'), pg_terminate_backend(pg_backend_pid())$$ END,
       'COMMIT',
       format('UPDATE deliveries SET acknowledged = true WHERE id = %s', id)
FROM deliveries JOIN statements USING (kind)
WHERE client = :client AND NOT acknowledged
ORDER BY id \gexec

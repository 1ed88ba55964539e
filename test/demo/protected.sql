-- What a client runs for each kind of event, with idempotency: key, target, amount.
CREATE TABLE statements (kind, template) AS VALUES
    ('payment', $$UPDATE accounts SET cents = cents + %3$s
                  WHERE idempotency.keyed('payments', %1$L) AND id = %2$s$$),
    ('view', $$SELECT * FROM idempotency.increment('views', %1$L, 'counters',
                   '{"page": %2$s}', '{"views": %3$s}')$$);

\if :is_plain
    -- The plain-SQL edition has no keyed.
    UPDATE statements SET template = $$SELECT * FROM idempotency.execute('payments', %1$L,
        'UPDATE accounts SET cents = cents + $1 WHERE id = $2', '[%3$s, %2$s]')$$
    WHERE kind = 'payment';
\else
    CREATE EXTENSION idempotency;
\endif

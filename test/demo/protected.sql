-- What a client runs for each kind of event, with the extension: key, target, amount.
CREATE EXTENSION idempotency;

CREATE TABLE statements (kind, template) AS VALUES
    ('payment', $$SELECT * FROM idempotency.execute('payments', %1$L,
                      'UPDATE accounts SET cents = cents + $1 WHERE id = $2', '[%3$s, %2$s]')$$),
    ('view', $$SELECT * FROM idempotency.increment('views', %1$L, 'counters',
                   '{"page": %2$s}', '{"views": %3$s}')$$);

-- What a client runs for each kind of event, with the extension: key, target, amount.
CREATE EXTENSION idempotency;

CREATE TABLE statements (kind, template) AS VALUES
    ('payment', $$UPDATE accounts SET cents = cents + %3$s
                  WHERE idempotency.keyed('payments', %1$L) AND id = %2$s$$),
    ('view', $$SELECT * FROM idempotency.increment('views', %1$L, 'counters',
                   '{"page": %2$s}', '{"views": %3$s}')$$);

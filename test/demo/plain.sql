-- What a client runs for each kind of event, without the extension: key, target, amount.
CREATE TABLE statements (kind, template) AS VALUES
    ('payment', $$UPDATE accounts SET cents = cents + %3$s WHERE id = %2$s$$),
    ('view', $$UPDATE counters SET views = views + %3$s WHERE page = %2$s$$);

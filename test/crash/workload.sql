-- What the clients of admin_crash.pl call. Each calls one function with 1, 2, 3 and so on.

-- A request, in one of five forms. Its answer is different every time that its work is done.
CREATE TABLE effects (n integer, id uuid DEFAULT gen_random_uuid());
CREATE TABLE totals (n integer PRIMARY KEY, total integer, id uuid DEFAULT gen_random_uuid());
CREATE FUNCTION attempt(n integer, OUT answer jsonb) LANGUAGE plpgsql AS $$
DECLARE
    key text := md5(n::text);
    effect text := 'INSERT INTO effects VALUES ($1) RETURNING to_jsonb(id) AS id';
    claimed boolean;
BEGIN
    CASE n % 5
    WHEN 0 THEN
        answer := (execute('crash', key, effect, jsonb_build_array(n))).result #> '{rows,0,id}';
    WHEN 1 THEN
        SELECT c.claimed, c.result INTO claimed, answer FROM claim('crash', key) c;
        IF claimed THEN
            EXECUTE effect INTO answer USING n;
            PERFORM complete('crash', key, answer), once('brief', key, ttl => '1ms');
        END IF;
    WHEN 2 THEN
        PERFORM increment('crash', key, 'totals', jsonb_build_object('n', n), '{"total": 1}');
        answer := (SELECT to_jsonb(id) FROM totals t WHERE t.n = attempt.n);
    WHEN 3 THEN
        INSERT INTO effects VALUES (attempt.n) RETURNING to_jsonb(id), keyed('crash', key) INTO answer, claimed;
    ELSE
        SELECT s.submitted, s.result INTO claimed, answer FROM submit('crash', key, queue => key, run_at => now() + '1 day') s;
        IF claimed THEN
            PERFORM reschedule('crash', key, run_at => now());
            EXECUTE effect INTO answer USING n;
            PERFORM complete('crash', t.key, answer, fence) FROM take(md5(n::text), '1 hour') t;
        END IF;
    END CASE;
END $$;
CREATE VIEW done AS
    SELECT n, id FROM effects UNION ALL SELECT n, id FROM totals, generate_series(1, total);

-- Step 2n leases payment n, and step 2n + 1 credits it. The lease is so short that it is often taken over.
-- Even payments may be retried, and odd ones may not. The client's output stands for the provider's books.
CREATE TABLE credits (n integer, fence bigint);
CREATE FUNCTION pay(step integer) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    n integer := step / 2;
    held bigint := nullif(current_setting('pay.fence', true), '');
    given record;
BEGIN
    IF step % 2 = 0 THEN
        given := lease('pay', n::text, '1 ms', on_lapse => CASE n % 2 WHEN 0 THEN 'retry' ELSE 'stop' END);
        PERFORM set_config('pay.fence', coalesce(given.fence::text, ''), false);
        RETURN CASE WHEN given.claimed THEN format('charged %s %s', given.fence, given.run_id) ELSE format('paid %s', given.result) END;
    ELSIF held IS NULL THEN
        RETURN 'not held';
    END IF;
    INSERT INTO credits VALUES (n, held);
    RETURN format('paid %s', complete('pay', n::text, to_jsonb(held), held));
EXCEPTION WHEN SQLSTATE 'ID002' OR SQLSTATE 'ID003' OR SQLSTATE 'ID004' THEN
    PERFORM set_config('pay.fence', '', false);
    RETURN SQLSTATE;
END $$;

-- Each load replaces a third of the rows and updates the others, in many chunks.
CREATE TABLE stock (item integer PRIMARY KEY, load integer);
CREATE FUNCTION load(n integer) RETURNS text LANGUAGE sql SET work_mem = '64kB' AS $$
    SELECT sync('stock', 'SELECT i::text AS item, $1::text AS load FROM generate_series(1, 3000) i '
                         'WHERE (i + $2) % 3 > 0', jsonb_build_array(n, n), delete_within => 'true')::text
$$;
SELECT load(0);

-- Batch n has the positions from 10n to 10n + 14, so it overlaps the next. Two streams carry it.
CREATE TABLE fed (stream text, shard integer, events bigint, positions bigint, PRIMARY KEY (stream, shard));
CREATE FUNCTION events(stream text, first numeric, last numeric) RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('position', p, 'match', jsonb_build_object('stream', stream, 'shard', p % 3),
                              'deltas', jsonb_build_object('events', 1, 'positions', p))
    FROM generate_series(first, last) AS p
$$;
CREATE FUNCTION feed(n integer, OUT upto integer) LANGUAGE plpgsql AS $$
DECLARE
    before numeric := advance('feeds', 'by hand', 10 * n + 14, after => 10 * n - 1);
BEGIN
    upto := 10 * n + 14;
    PERFORM add_batch('fed', coalesce(jsonb_agg(e - 'position'), '[]')) FROM events('by hand', before + 1, upto) e;
    PERFORM increment_stream('feeds', 'whole', 'fed', jsonb_agg(e), after => 10 * n - 1)
    FROM events('whole', 10 * n, upto) e;
END $$;
SELECT feed(0);

-- Each call starts a tenant, ends the keys of the one before in every way, and erases an older one.
CREATE FUNCTION tenant(n integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    new text := 'tenant/' || n;
    old text := 'tenant/' || n - 1;
BEGIN
    PERFORM configure(new, spent_ttl => '1 day', retry_for => '1 microsecond', keep_request => true);
    PERFORM lease(new, key, '1 microsecond', to_jsonb(n)) FROM unnest('{abandoned,settled}'::text[]) key;
    PERFORM once(new, key, to_jsonb(n)) FROM unnest('{redacted,shortened}'::text[]) key;

    PERFORM abandon(old, key, fence) FROM take_key(old, 'abandoned', '1 hour', settle => true);
    PERFORM complete(old, key, request, fence) FROM take_key(old, 'settled', '1 hour', settle => true);
    PERFORM redact(old, 'redacted'), set_ttl(old, 'shortened', '1 microsecond');
    PERFORM forget_scope('tenant/' || n - 2), configure('tenant/' || n - 2);
    RETURN n;
END $$;
SELECT tenant(1);
CREATE VIEW newest_tenant AS SELECT max(substr(scope, 8)::integer) AS n FROM policies;

-- Removes what has been checked and won't be sent again, so that every round costs the same.
CREATE FUNCTION retire(request integer, payment integer) RETURNS void LANGUAGE sql AS $$
    SELECT forget('crash', md5(n::text)) FROM done WHERE n < request;
    DELETE FROM effects WHERE n < request;
    DELETE FROM totals WHERE n < request;
    SELECT forget(scope, key) FROM keys WHERE CASE scope WHEN 'pay' THEN key::integer < payment END;
    DELETE FROM credits WHERE n < payment;
$$;

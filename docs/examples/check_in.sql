-- A daily check-in that is worth 10 points.  Usage: psql -f check_in.sql

-- The scope ties a token to its user.
CREATE OR REPLACE FUNCTION check_in_form(user_id bigint) RETURNS text
LANGUAGE sql
RETURN idempotency.issue_token('check-in-forms/' || user_id, '10 minutes');

CREATE OR REPLACE FUNCTION check_in(user_id bigint, token text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    forms constant text := 'check-in-forms/' || user_id;
    -- The business decides when a day starts, not the session's time zone.
    today constant date := (now() AT TIME ZONE 'Asia/Shanghai')::date;
    form record;
    award record;
BEGIN
    -- The token makes a double click show the same answer.
    SELECT * INTO form FROM idempotency.redeem(forms, token);
    IF NOT form.claimed THEN
        RETURN form.result;
    END IF;

    -- The key makes a second form on the same day worth nothing.
    SELECT * INTO award FROM idempotency.increment(
        'check-ins', idempotency.make_key(user_id, today),
        'points', jsonb_build_object('user_id', user_id), '{"total": 10}');

    RETURN idempotency.complete(forms, token, jsonb_build_object('awarded', award.applied));
END
$$;

SELECT check_in_form(1) AS token \gset
SELECT check_in(1, :'token') AS first_click;
SELECT check_in(1, :'token') AS double_click;
SELECT check_in(1, check_in_form(1)) AS second_form;

-- User 2 has found a bonus whose key the client chooses, and collects it 50 times.
SELECT count(*) FILTER (WHERE applied) AS bonuses
FROM generate_series(1, 50) AS share,
     idempotency.increment('shares', idempotency.make_key(2, share),
                           'points', '{"user_id": 2}', '{"total": 5}');

-- The daily report shows it.
SELECT * FROM idempotency.top_growth('points', 'total', since => '1 day', top => 10);

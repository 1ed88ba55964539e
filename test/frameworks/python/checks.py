"""Checks that hold for every Python framework. test/lib/PythonPage.pm has what they must print."""

import inspect
import os
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor, as_completed

import psycopg2

from shop import provider

PATIENCE = int(os.environ.get("PG_TEST_TIMEOUT_DEFAULT", 180))
ODD_JSON = {"an escaped zero": rb'{"text": "a\u0000"}', "half a pair": rb'{"text": "a\ud83d"}'}

# Starts the name of each check, to tell several rounds apart.
heading = ""

# A connection outside the framework, which sees only what has committed.
observer = psycopg2.connect("")
observer.autocommit = True


def sql(statement, *params):
    with observer.cursor() as cursor:
        cursor.execute(statement, params)
        row = cursor.fetchone() if cursor.description else None
        return row and row[0]


def show(check, *outcome):
    print(f"{heading}{check}:", " ".join(map(str, outcome)).replace(" ,", ","))


def name_of(error):
    """The SQLSTATE behind an error, or else its class."""
    cause = error
    while cause:
        if code := getattr(cause, "pgcode", None) or getattr(cause, "sqlstate", None):
            return code
        cause = cause.__cause__
    return type(error).__name__


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except Exception as error:
        return name_of(error)


def altered(module, old, new):
    """A copy of one of the page's modules, as someone might write it who had not read the page."""
    source = inspect.getsource(module)
    assert source.count(old) == 1, f"{module.__name__} must have {old!r} once"
    copy = types.ModuleType(module.__name__)
    copy.__package__ = module.__package__
    exec(source.replace(old, new), vars(copy))
    return copy


def reset():
    sql("SELECT idempotency.forget_scope(scope) FROM idempotency.keys GROUP BY scope")
    sql("DELETE FROM shop_payment; DELETE FROM shop_wallet; INSERT INTO shop_wallet VALUES (7, 0), (8, 0)")


def balance(wallet=7):
    return sql("SELECT cents FROM shop_wallet WHERE id = %s", wallet)


def written():
    """Counts the payments that have committed since the last call."""
    return sql("WITH gone AS (DELETE FROM shop_payment RETURNING 1) SELECT count(*) || ' written' FROM gone")


def charge_counter():
    """Returns a function that counts the provider's charges since its last call."""
    counts = [provider.charges()]

    def charged():
        counts.append(provider.charges())
        return f"{counts[-1] - counts[-2]} charged"
    return charged


def four_at_once(function):
    """Locks the wallets until all four calls are waiting in the server, so that they surely overlap."""
    holder = psycopg2.connect("")
    with ThreadPoolExecutor(4) as pool:
        with holder:
            holder.cursor().execute("SELECT FROM shop_wallet FOR UPDATE")
            calls = [pool.submit(function) for _ in range(4)]
            deadline = time.monotonic() + PATIENCE
            while sql("SELECT count(*) FROM pg_locks WHERE NOT granted") < 4:
                assert time.monotonic() < deadline and not any(call.done() for call in calls)
                time.sleep(0.01)
        holder.close()
        return [call.result() for call in calls]


def check_wrapper(send, page):
    """send(key, body, user, path, then, module) returns the status, the body and the content type.

    Its handler writes a payment, and echoes the body with 201 and a new content type each time.
    In between it calls then(run_sql), which may return another status.
    """
    def post(key, body=b"{}", user=1, path="/pay", then=lambda run_sql: None, module=page):
        return send(key, body, user, path, then, module)

    def status(*arguments, **options):
        return attempt(lambda: post(*arguments, **options)[0])

    def show_twice(check, key, **options):
        first, repeat = post(key, **options), post(key)
        show(check, first[0], repeat[0], ",", "same answer" if first == repeat else (first, repeat), ",", written())

    def show_retry(check, key, then):
        show(check, status(key, then=then), ",", written(), ", then", status(key), ",", written())

    reset()
    show_twice("first request and repeat", "a")
    show("the same key from another user", status("a", user=2), ",", written())
    show("another body", status("a", b"[]"), ",", written())
    show("another query string", status("a", path="/pay?twice"), ",", written())
    sql("SELECT idempotency.redact('http/1', 'a')")
    show("redacted key", status("a"), ",", written())
    show("missing and invalid keys", *map(status, (None, "", "k" * 256, "a\0", "a\ud83d", "a\n")), ",", written())
    show("longest key", status("k" * 255), ",", written())
    show_twice("final refusal", "declined", then=lambda run_sql: 402)

    show_retry("handler raises", "raises", lambda run_sql: 1 / 0)
    show_retry("handler answers 503", "unavailable", lambda run_sql: 503)
    for code in ("ID001", "ID002", "ID010"):
        show_retry(f"handler's own {code}", code, lambda run_sql: run_sql(f"DO $$BEGIN RAISE SQLSTATE '{code}'; END$$"))
    fence = sql("SELECT fence FROM idempotency.lease('http/1', 'unknown', '1 minute')")
    sql("SELECT idempotency.release('http/1', 'unknown', %s, outcome_unknown => true)", fence)
    show("another error from claim", status("unknown"), ",", written())

    for name, body in {**ODD_JSON, "no JSON": bytes(range(256)), "nothing": b""}.items():
        key = name.replace(" ", "-")
        first, repeat = post(key, body), post(key, body)
        show(f"body with {name}", first[0], repeat[0], status(key, body + b"x"), ",",
             "echoed twice" if first[1] == repeat[1] == body else (first, repeat), ",", written())

    # The request that gets the key stays in its handler until the seven others have their answers.
    others_answered = threading.Event()

    def hold(run_sql):
        # Duplicates that wait, in place of answering 409, get here in turn and must not wait again.
        others_answered.wait(PATIENCE)
        others_answered.set()

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(status, "race", then=hold) for _ in range(8)]
        answers = as_completed(calls)
        for _ in range(7):
            next(answers)
        others_answered.set()
        show("eight at once", *sorted(str(call.result()) for call in calls), ",", written())
        show("eight repeats at once", *pool.map(status, ["race"] * 8), ",", written())

    # The naive wrappers pass the parsed body as the request, or keep it in the result.
    source = inspect.getsource(page)
    digest = source[source.index("json.dumps(hashlib"):].splitlines()[0]
    naive = altered(page, digest, "json.dumps(json.loads(request.body))")
    show("naive request as jsonb", *(status("naive", body, module=naive) for body in ODD_JSON.values()))
    naive = altered(page, '{"status":', '{"echo": json.loads(request.body), "status":')
    show("naive response as jsonb", *(status("naive", body, module=naive) for body in ODD_JSON.values()))


def check_once(credit):
    reset()
    credit("c-1", 7, 500)
    credit("c-1", 7, 500)
    show("once twice", balance())
    show("once with another amount", attempt(credit, "c-1", 7, 900), balance())
    show("once after failed work", attempt(credit, "c-2", 7, -900),
         sql("SELECT state FROM idempotency.lookup('credits', 'c-2')"))
    four_at_once(lambda: credit("c-3", 8, 500))
    show("once, four at once", balance(8))


def check_keyed(credit):
    reset()
    show("keyed twice", credit("c-1", 7, 500), credit("c-1", 7, 500), balance())
    show("keyed with another amount", attempt(credit, "c-1", 7, 900), balance())
    show("keyed, four at once", *four_at_once(lambda: credit("c-2", 8, 500)), balance(8))


def end_leases():
    sql("SELECT idempotency.renew(scope, key, fence, '1 ms') FROM idempotency.pending WHERE state = 'running'")
    sql("SELECT pg_sleep(0.01)")


def lose_reply():
    raise TimeoutError


def check_charge(charge, before_retry):
    def elsewhere(*arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(attempt, charge, *arguments).result()

    reset()
    charged = charge_counter()
    first, repeat = charge(1, "a", 500), charge(1, "a", 500)
    same = first == repeat == sql("SELECT receipt FROM shop_payment")
    show("charge twice", "same receipt" if same else (first, repeat), ",", charged(), ",", written())
    charge(2, "a", 500)
    show("charge for another user", charged(), ",", written())
    show("charge with another amount", attempt(charge, 1, "a", 900), ",", charged(), ",", written())

    duplicates = []
    provider.during_next_call.append(lambda: duplicates.append(elsewhere(1, "b", 500)))
    charge(1, "b", 500)
    show("duplicate during the call", *duplicates, ",", charged(), ",", written())

    provider.during_next_call.append(lose_reply)
    lost = attempt(charge, 1, "c", 500)
    before_retry()
    charge(1, "c", 500)
    show("reply lost", lost, ",", charged(), ",", written())

    provider.during_next_call.append(lambda: (end_leases(), elsewhere(1, "d", 500)))
    show("holder replaced during the call", attempt(charge, 1, "d", 500), ",", charged(), ",", written())

    # A negative amount breaks the table's check, so the payment's row fails after complete.
    show("payment not stored", attempt(charge, 1, "e", -1),
         sql("SELECT state FROM idempotency.lookup('charges/1', 'e')"))

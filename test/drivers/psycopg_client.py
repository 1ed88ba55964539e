"""Prints what psycopg 3 sees, for test/t/drivers.pl to judge."""

from datetime import timedelta
from decimal import Decimal

import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb

AMOUNT = Decimal("12345678901234567890.1234567890")
PAY = "UPDATE wallets SET cents = cents + $1 WHERE id = $2 RETURNING cents"
LEASE = "SELECT * FROM idempotency.lease('leases', %s, %s)"
COMPLETE = "SELECT idempotency.complete('leases', %s, %s, %s, %s)"


def connect(autocommit=True):
    return psycopg.connect(autocommit=autocommit, prepare_threshold=None, row_factory=namedtuple_row)


def one(db, query, *params):
    return db.execute(query, params).fetchone()


def show(label, *values):
    print(f"{label}:", *(str(value).lower() if isinstance(value, bool) else value for value in values))


def show_error(label, db, query, *params):
    try:
        one(db, query, *params)
        show(label, "no error")
    except psycopg.Error as error:
        show(label, error.sqlstate)


def run_execute(db):
    query = "SELECT * FROM idempotency.execute('executes', %s, %s, %s)"
    for label in ("execute", "execute again"):
        row = one(db, query, "it's é", PAY, Jsonb([100, 7]))
        show(label, row.executed, row.result["rows"][0]["cents"])
    show_error("execute with other params", db, query, "it's é", PAY, Jsonb([1, 7]))


def run_keyed(db):
    insert = "INSERT INTO entries (amount) VALUES (%s) RETURNING id, amount, at, idempotency.keyed('keyed', %s)"
    edit = "UPDATE entries SET edits = edits + %s WHERE idempotency.keyed('keyed', %s)"

    # The repeat changes the format of both the parameters and the results.
    for label, formats in (("text", "tb"), ("binary", "bt")):
        first, again = (
            db.execute(insert.replace("%s", "%" + f), (AMOUNT, label), binary=f == "b").fetchone() for f in formats)
        show(f"keyed in {label}", first.keyed, again.keyed, first[:3] == again[:3], again.id, again.amount)
    show_error("keyed with other params", db, insert, AMOUNT + 1, "text")
    show("keyed row count", *(db.execute(edit, (1, "edit")).rowcount for _ in range(2)))

    with db.pipeline():
        cursors = [db.execute(insert, (AMOUNT, key)) for key in ("p-1", "p-2", "p-1")]
    show("keyed in a pipeline", *(cursor.fetchone().keyed for cursor in cursors))


def run_claim(db):
    query = "SELECT * FROM idempotency.claim('claims', 'c-1', %s)"
    show_error("claim in autocommit", db, query, Jsonb({"cents": 20}))
    for label in ("claim rolled back", "claim", "claim again"):
        with db.transaction(force_rollback=label == "claim rolled back"):
            row = one(db, query, Jsonb({"cents": 20}))
            result = row.result
            if row.claimed:
                paid = one(db, "UPDATE wallets SET cents = cents + 20 RETURNING cents")
                result = one(db, "SELECT idempotency.complete('claims', 'c-1', %s)",
                             Jsonb({"cents": paid.cents})).complete
        show(label, row.claimed, result["cents"])


def run_lease(db, other):
    minute = timedelta(minutes=1)
    lease = one(db, LEASE, "l-1", minute)
    show("lease", lease.claimed, lease.attempt)
    show_error("lease while held", other, LEASE, "l-1", minute)
    show_error("complete with a wrong fence", other, COMPLETE, "l-1", None, lease.fence - 1, None)
    one(other, COMPLETE, "l-1", Jsonb({"id": 9}), lease.fence, b"\x00\xff")
    replay = one(db, LEASE, "l-1", minute)
    show("lease again", replay.claimed, replay.result["id"], replay.body.hex())


def run_traps(db):
    implicit = connect(autocommit=False)
    lease = one(implicit, LEASE, "l-2", "1 minute")
    show_error("lease never committed", implicit, COMPLETE, "l-2", None, lease.fence, None)
    implicit.rollback()
    one(implicit, "SELECT idempotency.execute('executes', 'lost', %s, '[1, 7]')", PAY)
    implicit.close()
    show("execute never committed", one(db, "SELECT * FROM idempotency.lookup('executes', 'lost')").state)

    show_error("an int as an interval", db, LEASE, "l-3", 30)
    show("make_key of strings", *one(db, "SELECT idempotency.make_key(%s, %s)", "7", "a"))
    show_error("make_key of an int and a string", db, "SELECT idempotency.make_key(%s, %s)", 7, "a")
    show("make_key with a cast", *one(db, "SELECT idempotency.make_key(%s, %s::text)", 7, "a"))
    try:
        show("half a pair", *one(db, "SELECT %s::text", "\ud83d"))
    except UnicodeEncodeError as error:
        show("half a pair", type(error).__name__)


with connect() as first, connect() as second:
    pids = {one(first, "SELECT pg_backend_pid()") for _ in range(2)}
    show("one backend", len(pids) == 1)
    run_execute(first)
    run_keyed(first)
    run_claim(first)
    run_lease(first, second)
    run_traps(first)

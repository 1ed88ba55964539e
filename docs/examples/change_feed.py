"""Follows the table "sales" through a logical replication slot, until it has caught up.
It keeps a mirror, and a daily rollup of new sales.  Usage: change_feed.py SLOT [SOURCE_CONNINFO]"""

import sys

import psycopg
from psycopg.types.json import Jsonb

from connections import Database, connect, one
from pgoutput import Change, decode

BATCH_SIZE = 200


def position(change: Change) -> int:
    """Transactions arrive in the order of their commits, so the commit's LSN comes first. All
    the changes of a transaction share that, so their number follows it. A change's own LSN
    would not do: a transaction that commits later may have written earlier."""
    return change.commit_lsn * 2**64 + change.number


def mirror(db: Database, change: Change) -> None:
    if change.old and change.new:
        db.execute("UPDATE sales_mirror SET id = %s WHERE id = %s", (change.new["id"], change.old["id"]))
    if change.new:
        db.execute("SELECT idempotency.put('sales_mirror', %s)", (Jsonb(change.new),))
    elif change.old:
        db.execute("DELETE FROM sales_mirror WHERE id = %s", (change.old["id"],))


def apply(db: Database, slot: str, changes: list[Change]) -> None:
    """Each table has a stream of its own, and both advance in one transaction."""
    sales = [{"position": position(change),
              "match": {"day": change.new["day"]},
              "deltas": {"sales": 1, "cents": change.new["cents"]},
              "min": {"smallest": change.new["cents"]},
              "max": {"largest": change.new["cents"]}}
             for change in changes if change.kind == "I" and change.new]

    with db.transaction():
        before = one(db, "SELECT idempotency.advance('sales-mirror', %s, %s)",
                     slot, position(changes[-1])).advance
        for change in changes:
            if position(change) > before:
                mirror(db, change)
        one(db, "SELECT idempotency.increment_stream('daily-sales', %s, 'daily_sales', %s)",
            slot, Jsonb(sales))


def follow(source: Database, db: Database, slot: str) -> None:
    # Values come as text in this session's formats, which the other server must not misread.
    source.execute("SET datestyle = ISO; SET intervalstyle = postgres; SET extra_float_digits = 3")
    while True:
        end = one(source, "SELECT pg_current_wal_flush_lsn()")[0]
        # Peeking leaves the changes in the slot. A batch ends only with a transaction.
        messages = source.execute(
            """SELECT lsn, data FROM pg_logical_slot_peek_binary_changes(
                   %s, NULL, %s, 'proto_version', '1', 'publication_names', 'sales')""",
            (slot, BATCH_SIZE)).fetchall()
        if changes := list(decode(data for _, data in messages)):
            apply(db, slot, changes)

        # Only now may the source let go of them. After a crash before this line, they come again.
        # With no messages the slot still moves on, or it would keep the WAL of other tables.
        source.execute("SELECT pg_replication_slot_advance(%s, %s)",
                       (slot, messages[-1][0] if messages else end))
        if not messages:
            return


if __name__ == "__main__":
    with psycopg.connect("".join(sys.argv[2:]), autocommit=True) as origin, connect() as database:
        follow(origin, database, sys.argv[1])

"""Polls until items are in stock, or gives up.  Usage: stock_watch.py SKU:PRIORITY..."""

import sys
from urllib.parse import quote

from psycopg.types.json import Jsonb

from connections import Database, call_provider, connect, one

STOP_WHEN = {"in_stock": True, "max_attempts": 5, "deadline_seconds": 120}


def watch(db: Database, sku: str, priority: int) -> None:
    """A second request for the same item adds no second watch."""
    one(db, """SELECT * FROM idempotency.submit('stock', %s, priority => %s, stop_when => %s,
                                                ttl => '1 hour')""", sku, priority, Jsonb(STOP_WHEN))


def work(db: Database) -> None:
    """Any number of workers can run this. A real one would go on when the queue is empty."""
    while one(db, "SELECT 1 FROM idempotency.pending WHERE queue = 'stock' LIMIT 1"):
        task = one(db, "SELECT * FROM idempotency.take('stock', '1 minute', timeout => '1 second')")
        if task is None:
            continue
        try:
            answer = call_provider(f"/stock/{quote(task.key, safe='')}")
            # The rest of the answer may have text that jsonb can't hold, and report would fail.
            seen: dict[str, object] = {"in_stock": answer["in_stock"] is True}
        except OSError as error:
            seen = {"error": ascii(error)}
        state = one(db, "SELECT idempotency.report(%s, %s, %s, %s, retry_in => '200 ms')",
                    task.scope, task.key, task.fence, Jsonb(seen)).report
        print(f"{task.key}, attempt {task.attempt}: {state}")


if __name__ == "__main__":
    with connect() as database:
        for argument in sys.argv[1:]:
            name, _, urgency = argument.rpartition(":")
            watch(database, name, int(urgency))
        work(database)

"""Polls until items are in stock, or gives up.  Usage: stock_watch.py SKU:PRIORITY..."""

import sys
from threading import Event, Thread
from typing import Any
from urllib.parse import quote

from psycopg.types.json import Jsonb

from connections import Database, Listener, call_provider, connect, one

STOP_WHEN = {"in_stock": True, "max_attempts": 5, "deadline_seconds": 120}

# Nothing is sent when a delayed task comes due or a deadline passes, so a slow poll finds those.
POLL_SECONDS = 0.5


def watch(db: Database, sku: str, priority: int) -> None:
    """A second request for the same item adds no second watch."""
    one(db, "SELECT * FROM idempotency.submit('stock', %s, priority => %s, stop_when => %s)",
        sku, priority, Jsonb(STOP_WHEN))


def look(db: Database, task: Any) -> None:
    try:
        answer = call_provider(f"/stock/{quote(task.key, safe='')}")
        # The rest of the answer may have text that jsonb can't hold, and report would fail.
        seen: dict[str, object] = {"in_stock": answer["in_stock"] is True}
    except OSError as error:
        seen = {"error": ascii(error)}
    state = one(db, "SELECT idempotency.report(%s, %s, %s, %s, retry_in => '200 ms')",
                task.scope, task.key, task.fence, Jsonb(seen)).report
    print(f"{task.key}, attempt {task.attempt}: {state}")


def work(stop: Event) -> None:
    """Any number of workers can run this. It listens before it takes, or it could miss a task."""
    tasks = Listener("idempotency_tasks")
    with connect() as db:
        while not stop.is_set():
            if task := one(db, "SELECT * FROM idempotency.take('stock', '1 minute')"):
                look(db, task)
            else:
                tasks.wait(POLL_SECONDS)


def wait_for_result(db: Database, results: Listener, sku: str) -> str:
    """A notification names no key, so this looks again after each."""
    while True:
        state: str = one(db, "SELECT state FROM idempotency.lookup('stock', %s)", sku).state
        if state not in ("queued", "running"):
            return state
        results.wait(POLL_SECONDS)


def main(arguments: list[str]) -> None:
    items = [argument.rpartition(":") for argument in arguments]
    results = Listener("idempotency_results")
    stop = Event()
    worker = Thread(target=work, args=(stop,), daemon=True)
    with connect() as db:
        for sku, _, priority in items:
            watch(db, sku, int(priority))
        worker.start()
        outcomes = {sku: wait_for_result(db, results, sku) for sku, _, _ in items}
    stop.set()
    worker.join()
    print(", ".join(f"{sku} {state}" for sku, state in outcomes.items()))


if __name__ == "__main__":
    main(sys.argv[1:])

"""Counts the items on a site, and sends the total at most once.  Usage: crawl.py CRAWL_NAME"""

import sys

from psycopg.types.json import Jsonb

from connections import Database, call_provider, connect, one


def count_pages(db: Database, crawl: str) -> None:
    """A crawl that was cut short starts over, and counts only the pages that it had not."""
    number = 1
    while number is not None:
        page = call_provider(f"/pages/{number}")
        # Not increment: a page may have changed since it was counted, and that would raise ID001.
        with db.transaction():
            if one(db, """SELECT idempotency.once('crawled-pages',
                              idempotency.make_key(%s::text, %s::integer))""", crawl, number).once:
                one(db, "SELECT idempotency.add('crawl_totals', %s, %s)",
                    Jsonb({"crawl": crawl}), Jsonb({"pages": 1, "items": page["items"]}))
        number = page["next"]


def notify(db: Database, crawl: str) -> None:
    totals = one(db, "SELECT pages, items FROM crawl_totals WHERE crawl = %s", crawl)
    print(f"{totals.items} items on {totals.pages} pages")

    # The key commits before the message goes: a crash may lose it, but never repeats it.
    if one(db, "SELECT idempotency.once('crawl-notices', %s)", crawl).once:
        call_provider("/notify", {"crawl": crawl, "items": totals.items})
        print("Sent the notification")


if __name__ == "__main__":
    with connect() as database:
        count_pages(database, sys.argv[1])
        notify(database, sys.argv[1])

"""Publishes an article, and is safe to repeat or kill.  Usage: publish.py FILE [LEASE_DURATION]"""

import json
import sys
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from connections import Database, call_provider, connect, one

PLATFORMS = ("newsletter", "forum", "feed")


def create(path: str, document: object, key: str | None = None) -> Jsonb:
    """Keeps only the new thing's id. The rest of the answer may have text that jsonb can't hold."""
    return Jsonb({"id": call_provider(path, document, key)["id"]})


def store(db: Database, article: dict[str, Any]) -> None:
    """Writes state, so it needs no key. After an edit, the next run brings the rows up to date."""
    with db.transaction():
        draft = one(db, "SELECT state FROM idempotency.get_or_create('articles', %s)",
                    Jsonb({"slug": article["slug"]})).state
        row = Jsonb({"id": draft["id"], "title": article["title"], "body": article["body"]})
        within = Jsonb({"article_id": draft["id"]})
        tags = Jsonb([{"tag": tag} for tag in article["tags"]])

        one(db, "SELECT idempotency.put('articles', %s)", row)
        one(db, "SELECT idempotency.converge('article_tags', %s, %s)", within, tags)
        one(db, "SELECT idempotency.verify('articles', %s)", row)
        one(db, "SELECT idempotency.verify('article_tags', %s, within => %s)", tags, within)


def upload(db: Database, slug: str, duration: str) -> Any:
    """At least once: the site drops repeats, and checkpoints skip the steps that are done."""
    lease = one(db, "SELECT * FROM idempotency.lease('uploads', %s, %s, ttl => '1000 years')",
                slug, duration)
    if not lease.claimed:
        return lease.result

    steps = lease.steps
    for step in ("cover", "page"):
        if step not in steps:
            made = create(f"/{step}", {"slug": slug, **steps}, key=f"{lease.run_id}/{step}")
            steps[step] = one(db, "SELECT idempotency.checkpoint('uploads', %s, %s, %s, %s)",
                              slug, lease.fence, step, made).checkpoint
    return one(db, "SELECT idempotency.complete('uploads', %s, %s, %s)",
               slug, Jsonb(steps["page"]), lease.fence).complete


def announce(db: Database, slug: str, platform: str, page: Any, duration: str) -> str:
    """At most once: a platform would post a repeat, so a doubtful attempt waits for a person."""
    scope = f"announcements/{platform}"
    try:
        lease = one(db, """SELECT * FROM idempotency.lease(%s, %s, %s, ttl => '1000 years',
                               on_lapse => 'stop', require => '{id}')""", scope, slug, duration)
    except psycopg.Error as error:
        if error.sqlstate == "ID004":
            return "unknown"
        raise
    if not lease.claimed:
        return "already posted"

    try:
        post = create(f"/{platform}", {"page": page})
    except OSError as error:
        one(db, "SELECT idempotency.release(%s, %s, %s, error => %s)",
            scope, slug, lease.fence, Jsonb(ascii(error)))
        return "unknown"
    one(db, "SELECT idempotency.complete(%s, %s, %s, %s)", scope, slug, post, lease.fence)
    return "posted"


def main(path: str, duration: str = "1 minute") -> None:
    article = json.loads(Path(path).read_bytes())
    outcomes = []
    with connect() as db:
        try:
            store(db, article)
        except psycopg.DataError as error:
            sys.exit(f"The article can't be stored, so nothing was published: {error}")
        page = upload(db, article["slug"], duration)
        for platform in PLATFORMS:
            outcomes.append(announce(db, article["slug"], platform, page, duration))
            print(f"{platform}: {outcomes[-1]}")
    if "unknown" in outcomes:
        sys.exit("Look at the platform, then settle its key: see idempotency.pending.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except psycopg.Error as busy:
        if busy.sqlstate != "ID002":
            raise
        sys.exit(f"Another run holds the lease, so run this again later. {busy.diag.message_detail}")

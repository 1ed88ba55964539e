"""The database (named by the PG* variables) and the outside system (PROVIDER_URL)."""

import json
import os
import select
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psycopg
from psycopg import sql
from psycopg.rows import namedtuple_row

Database = psycopg.Connection[Any]


def connect() -> Database:
    # Autocommit makes a lease durable before the outside call starts.
    return psycopg.connect(autocommit=True, row_factory=namedtuple_row)


def one(db: Database, query: str, *params: object) -> Any:
    return db.execute(query, params).fetchone()


class Listener:
    """Waits for a notification outside any transaction, so it holds no snapshot."""

    def __init__(self, channel: str) -> None:
        # A connection of its own, so that no query swallows a notification.
        self.db = connect()
        self.db.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

    def wait(self, seconds: float) -> None:
        """Returns at once if a notification has come since the last call."""
        select.select([self.db], [], [], seconds)
        self.db.pgconn.consume_input()
        while self.db.pgconn.notifies():
            pass


def call_provider(path: str, document: object = None, key: str | None = None) -> Any:
    """POSTs the document, or GETs without one. Raises OSError if no good answer comes."""
    request = Request(
        os.environ["PROVIDER_URL"] + path,
        data=None if document is None else json.dumps(document).encode(),
        headers={"Idempotency-Key": key} if key else {},
    )
    # Keep the timeout below the lease, or a slow call could overlap its own retry.
    with build_opener(ProxyHandler({})).open(request, timeout=20) as response:
        return json.load(response)

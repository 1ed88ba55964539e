"""POST /refunds, after the IETF's Idempotency-Key draft.  Usage: refund_server.py PORT"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

import psycopg
from psycopg.types.json import Jsonb

from connections import Database, call_provider, connect, one

Response = tuple[int, bytes]

# With real users, add the authenticated account, so that nobody can replay another's response.
SCOPE = "refunds"
MAX_BODY_BYTES = 4096
PROBLEM_TYPE = "https://datatracker.ietf.org/doc/draft-ietf-httpapi-idempotency-key-header/"

# The draft wants a quoted string. Many clients send the key bare.
QUOTED_KEY = re.compile(r'"((?:[ !#-\[\]-~]|\\["\\]){1,255})"')
BARE_KEY = re.compile(r"[!#-+\--~]{1,255}")


def problem(status: int, title: str) -> Response:
    return status, json.dumps({"type": PROBLEM_TYPE, "title": title, "status": status}).encode()


def parse_key(header: str) -> str:
    if quoted := QUOTED_KEY.fullmatch(header):
        return re.sub(r"\\(.)", r"\1", quoted[1])
    if BARE_KEY.fullmatch(header):
        return header
    raise ValueError("Send one Idempotency-Key of 1 to 255 printable characters")


def parse_refund(body: bytes) -> dict[str, int]:
    request = json.loads(body)
    if not isinstance(request, dict) or sorted(request) != ["cents", "order_id"]:
        raise ValueError("Send a JSON object with order_id and cents")
    if not all(type(value) is int and 0 < value < 2**63 for value in request.values()):
        raise ValueError("order_id and cents must be positive integers")
    return request


def refund(db: Database, key: str, request: dict[str, int]) -> Response:
    lease = one(db, "SELECT * FROM idempotency.lease(%s, %s, '1 minute', %s, wait => '0')",
                SCOPE, key, Jsonb(request))
    if not lease.claimed:
        return lease.result["status"], lease.body

    try:
        # run_id is the same on every attempt, so the provider can drop a repeat.
        paid = call_provider("/refunds", request, key=str(lease.run_id))
    except OSError as error:
        if isinstance(error, HTTPError) and error.code == 402:
            status, body = problem(402, "The provider declined the refund")
            one(db, "SELECT idempotency.fail(%s, %s, %s, %s, %s)",
                SCOPE, key, Jsonb({"status": status}), lease.fence, body)
            return status, body
        one(db, "SELECT idempotency.release(%s, %s, %s)", SCOPE, key, lease.fence)
        return problem(503, "The provider did not answer. Retry with the same key")

    body = json.dumps({"refund_id": paid["id"], **request}).encode()
    with db.transaction():
        one(db, "SELECT idempotency.complete(%s, %s, %s, %s, %s)",
            SCOPE, key, Jsonb({"status": 201}), lease.fence, body)
        db.execute("INSERT INTO refunds VALUES (%s, %s, %s)",
                   (paid["id"], request["order_id"], request["cents"]))
    return 201, body


class Refunds(BaseHTTPRequestHandler):
    def decide(self) -> Response:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 <= length <= MAX_BODY_BYTES:
                return problem(413, "The request is too large")
            body = self.rfile.read(length)
            if self.path != "/refunds":
                return problem(404, "There is only /refunds")
            key = parse_key(", ".join(self.headers.get_all("Idempotency-Key", [])).strip())
            request = parse_refund(body)
        except (ValueError, RecursionError) as error:
            return problem(400, str(error))

        try:
            with connect() as db:
                return refund(db, key, request)
        except psycopg.Error as error:
            if error.sqlstate == "ID001":
                return problem(422, "This Idempotency-Key was used for another request")
            if error.sqlstate in ("ID002", "ID003"):
                return problem(409, "This request is in progress. Retry with the same key")
            self.log_error("%s", error)
            return problem(503, "The database failed. Retry with the same key")

    def do_POST(self) -> None:
        status, body = self.decide()
        self.send_response(status)
        self.send_header("Content-Type", f"application/{'problem+' if status >= 400 else ''}json")
        self.send_header("Content-Length", str(len(body)))
        if status in (409, 503):
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Refunds)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()

"""Stands in for every outside system in the examples.  Usage: mock_provider.py PORT

POST /ANYTHING        has an effect, unless its Idempotency-Key was seen before
GET /effects          lists the effects
GET /stock/SKU        in stock from the third look on, except for "sold-out"
GET /pages/N          one of three pages, with 10 * N items
PUT /hold/PATH        calls to /PATH still have their effect, but get no answer
DELETE /hold/PATH     drops the connections that are held, and answers again
PUT /decline/CARD     a POST with this "card" gets 402, and so does every repeat of its key
DELETE /decline/CARD  accepts the card again, under a new key
"""

import json
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

REFUND_LIMIT = 100_000
# Real answers can carry text that jsonb can't hold, so these do.
REMARK = "a zero \u0000 and half an emoji \ud83d"

lock = threading.Lock()
effects: list[dict[str, Any]] = []
effects_by_key: dict[str, dict[str, Any]] = {}
looks: Counter[str] = Counter()
holds: dict[str, threading.Event] = {}
declined_cards: set[str] = set()
declined_keys: set[str] = set()


class Provider(BaseHTTPRequestHandler):
    def answer(self, status: int, document: object) -> None:
        if hold := holds.get(self.path):
            hold.wait()
            return
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request.get("cents", 0) > REFUND_LIMIT:
            return self.answer(402, {"error": "over the limit"})
        key = self.headers.get("Idempotency-Key")
        with lock:
            effect = effects_by_key.get(key)
            declined = key in declined_keys or str(request.get("card")) in declined_cards
            if effect is None and not declined:
                effect = {"id": len(effects) + 1, "path": self.path, "request": request}
                effects.append(effect)
                if key:
                    effects_by_key[key] = effect
            if effect is None and key:
                declined_keys.add(key)
        if effect is None:
            return self.answer(402, {"error": "card declined"})
        self.answer(200, {"id": effect["id"], "remark": REMARK})

    def do_GET(self) -> None:
        match self.path.split("/")[1:]:
            case ["effects"]:
                self.answer(200, effects)
            case ["stock", sku]:
                looks[sku] += 1
                in_stock = sku != "sold-out" and looks[sku] >= 3
                self.answer(200, {"in_stock": in_stock, "remark": REMARK})
            case ["pages", "1" | "2" | "3" as number]:
                page = int(number)
                self.answer(200, {"items": 10 * page, "next": page + 1 if page < 3 else None})
            case _:
                self.answer(404, {"error": "no such page"})

    def do_PUT(self) -> None:
        if self.path.startswith("/decline/"):
            declined_cards.add(self.path.removeprefix("/decline/"))
        else:
            holds.setdefault(self.path.removeprefix("/hold"), threading.Event())
        self.answer(200, {})

    def do_DELETE(self) -> None:
        if self.path.startswith("/decline/"):
            declined_cards.discard(self.path.removeprefix("/decline/"))
        elif hold := holds.pop(self.path.removeprefix("/hold"), None):
            hold.set()
        self.answer(200, {})


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Provider)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()

"""Both runs use the same keys, so the second needs those of the first to be gone."""

import pytest
from sqlalchemy.orm import Session

from shop.idempotency import Request, Response, idempotent
from shop.models import Payment, Wallet, engine
from shop.writes import credit_with_once


@pytest.mark.parametrize("run", ["first", "second"])
def test_same_keys(run):
    def pay():
        session.add(Payment(cents=1))
        return Response(201)

    with Session(engine) as session:
        response = idempotent(session, Request(1, "a", "POST /pay", b""), pay)
        session.add(Wallet(id=7, cents=0))
        credit_with_once(session, "c-1", 7, 500)
        session.commit()
        assert (response.status, session.query(Payment).count(), session.get(Wallet, 7).cents) == (201, 1, 500)

"""Uses the code of docs/frameworks/sqlalchemy.md with the driver DRIVER, and prints what came of each check."""

import asyncio
import os

import sqlalchemy
from sqlalchemy import bindparam, event, func, literal, text, update
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

import checks
from checks import altered, attempt, balance, show, written
from shop import charges, idempotency, writes
from shop.models import Payment, Wallet, async_engine, engine

ASYNC = os.environ["DRIVER"] == "asyncpg"


def in_session(work, work_async=None):
    """Calls work(session), or under asyncio work_async(session) if there is one."""
    async def call():
        async with AsyncSession(async_engine) as session:
            return await (work_async(session) if work_async else session.run_sync(work))

    if ASYNC:
        return asyncio.run(call())
    with Session(engine) as session:
        return work(session)


def committing(function):
    def work(session, *arguments):
        result = function(session, *arguments)
        session.commit()
        return result
    return lambda *arguments: in_session(lambda session: work(session, *arguments))


def serve(handler, request, module=idempotency):
    return in_session(
        lambda session: module.idempotent(session, request, lambda: handler(session)),
        lambda session: module.idempotent_async(session, request, lambda: session.run_sync(handler)))


def send(key, body, user, path, then, module):
    def pay(session):
        payment = Payment(cents=1)
        session.add(payment)
        session.flush()
        status = then(lambda statement: session.execute(text(statement))) or 201
        return module.Response(status, body, f"text/payment-{payment.id}")

    return serve(pay, module.Request(user, key, f"POST {path}", body), module)


def check_handlers():
    def commits(session):
        session.add(Payment(cents=1))
        session.commit()

    def rolls_back(session):
        session.rollback()
        commits(session)

    def fails_at_flush(session):
        session.add(Payment(cents=-1))
        return idempotency.Response(201)

    for handler in (commits, rolls_back, fails_at_flush):
        outcome = attempt(serve, handler, idempotency.Request(1, "ends", "POST /pay", b""))
        show(f"handler {handler.__name__.replace('_', ' ')}", outcome, ",", written(), ",",
             checks.sql("SELECT state FROM idempotency.lookup('http/1', 'ends')"))

    commits_seen = []
    event.listen(Session, "after_commit", lambda session: commits_seen.append(session))
    statuses = [send("hooks", body, 1, "/pay", lambda run_sql: None, idempotency).status for body in (b"1", b"2")]
    show("commit hooks after a request and a refusal", *statuses, ",", len(commits_seen), ",", written())


def check_keyed():
    @committing
    def loaded_wallet_after(session, write):
        wallet = session.get(Wallet, 7)
        write(session)
        return wallet.cents

    @committing
    def credit_both(session, keys):
        wallets = Wallet.__table__
        keyed = func.idempotency.keyed("batch", bindparam("key"), literal([], JSONB))
        statement = update(wallets).where(keyed, wallets.c.id == bindparam("wallet")).values(cents=wallets.c.cents + 1)
        session.execute(statement, [{"key": key, "wallet": wallet} for key, wallet in zip(keys, (7, 8))])

    def credit_all(session, synchronize=False):
        statement = update(Wallet).where(func.idempotency.keyed("counts", "all")).values(cents=Wallet.cents + 1)
        return session.execute(statement, execution_options={"synchronize_session": synchronize}).rowcount

    checks.check_keyed(committing(writes.credit))
    show("loaded object after a repeat", loaded_wallet_after(lambda session: writes.credit(session, "c-1", 7, 500)),
         balance())

    checks.reset()
    show("keyed rowcount", committing(credit_all)(), committing(credit_all)(), balance(7), balance(8))
    checks.reset()
    committing(credit_all)("fetch")
    show("naive loaded object after a repeat", loaded_wallet_after(lambda session: credit_all(session, "fetch")),
         balance())
    checks.reset()
    credit_both("ab")
    credit_both("ab")
    show("batch with a key for each", balance(7), balance(8))
    checks.reset()
    credit_both("aa")
    show("naive batch with one key", balance(7), balance(8))


def charge(user, key, cents, module=charges):
    return in_session(lambda session: module.charge(session, user, key, cents),
                      lambda session: module.charge_async(session, user, key, cents))


def check_enclosing_transactions():
    def after_a_query(module):
        async def work_async(session):
            await session.get(Wallet, 7)
            return await module.charge_async(session, 1, "f", 500)

        return in_session(lambda session: (session.get(Wallet, 7), module.charge(session, 1, "f", 500)), work_async)

    def on_a_connection(module):
        async def call():
            async with async_engine.begin() as connection:
                return await module.charge_async(AsyncSession(connection), 1, "f", 500)

        if ASYNC:
            return asyncio.run(call())
        with engine.begin() as connection:
            return module.charge(Session(connection), 1, "f", 500)

    charged = checks.charge_counter()
    show("charge after a query", attempt(after_a_query, charges), ",", charged())
    show("charge on a connection", attempt(on_a_connection, charges), ",", charged())
    naive = altered(charges, "not isinstance(session.get_bind(), Engine)", "False")
    show("naive charge on a connection", *(attempt(on_a_connection, naive) for _ in range(3)), ",", charged())

    naive = altered(charges, "timedelta(minutes=1)", "'1 minute'")
    outcome = attempt(charge, 1, "g", 500, naive)
    show("a string as the duration", "accepted" if charged() == "1 charged" else outcome)


show("version", sqlalchemy.__version__)
show("superuser", in_session(lambda session: session.scalar(text("SHOW is_superuser"))))
show("driver", in_session(lambda session: session.get_bind().driver))
checks.check_wrapper(send, idempotency)
check_handlers()
checks.check_once(committing(writes.credit_with_once))
if checks.sql("SELECT count(*) FROM pg_extension WHERE extname = 'idempotency'"):
    check_keyed()
else:
    show("keyed", attempt(committing(writes.credit), "c-1", 7, 500))
checks.check_charge(charge, before_retry=checks.end_leases)
check_enclosing_transactions()
checks.sql("SELECT idempotency.forget_scope(scope) FROM idempotency.keys GROUP BY scope")
checks.sql("TRUNCATE shop_wallet, shop_payment")

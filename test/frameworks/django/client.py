"""Uses the code of docs/frameworks/django.md, and prints what came of each check."""

import functools
import logging

import django

django.setup()
logging.disable()

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.db.models import BooleanField, Func, Value
from django.http import HttpResponse
from django.test import Client
from django.test.client import encode_multipart
from django.utils import timezone

import checks
from checks import altered, attempt, show, written
from shop import charges, idempotency, writes
from shop.models import Payment, Wallet

CSRF_TOKEN = "t" * 64


def closing(function):
    """Each thread has its own connection, which nothing else would close."""
    def call(*arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()
    return call


def post(view, key, body=b"", user=1, path="/pay", content_type="application/json"):
    client = Client(enforce_csrf_checks=True, HTTP_X_CSRFTOKEN=CSRF_TOKEN, user=user, view=view)
    client.cookies["csrftoken"] = CSRF_TOKEN
    headers = {} if key is None else {"HTTP_IDEMPOTENCY_KEY": key}
    response = client.generic("POST", path, body, content_type, **headers)
    if hasattr(response, "error"):
        raise response.error
    return response


def pay(request, then=lambda run_sql: None):
    payment = Payment.objects.create(receipt="", cents=1)
    status = then(connection.cursor().execute) or 201
    return HttpResponse(request.body, f"text/payment-{payment.pk}", status, headers={"Location": f"/{payment.pk}"})


@closing
def send(key, body, user, path, then, module):
    view = module.idempotent(functools.partial(pay, then=then))
    response = post(view, key, body, user, path)
    return response.status_code, response.content, dict(response.items())


def check_views():
    def mark_for_rollback(run_sql):
        transaction.set_rollback(True)
        return 400

    def status(key, user=1, then=lambda run_sql: None):
        return send(key, b"", user, "/pay", then, idempotency)[0]

    show("anonymous user", status("a", user=None), ",", written())
    show("view marks a rollback", status("marked", then=mark_for_rollback), ",", written(),
         ", then", status("marked"), ",", written())

    @idempotency.idempotent
    def greet(request):
        response = HttpResponse()
        response.set_cookie("seen")
        return response

    show("cookies", *(len(post(greet, "cookie").cookies) for _ in range(2)))

    def store(request):
        Payment.objects.create(receipt="", cents=1)
        return HttpResponse(request.FILES["file"].read(), status=201)

    def upload(boundary, content=b"scan", note="paid", module=idempotency):
        body = encode_multipart(boundary, {"note": note, "file": SimpleUploadedFile("bill", content)})
        response = post(module.idempotent(store), "upload", body,
                        content_type=f"multipart/form-data; boundary={boundary}")
        return response.content.decode() or response.status_code

    show("upload", upload("one"), upload("two"), upload("one", content=b"other"), upload("one", note="due"),
         ",", written())
    naive = altered(idempotency, '"multipart/form-data"', "None")
    show("naive upload", attempt(upload, "one", module=naive))


def check_keyed():
    def keyed(key):
        return Func(Value("edits"), Value(key), function="idempotency.keyed", output_field=BooleanField())

    def stamp():
        return Payment.objects.filter(keyed("stamp")).update(receipt=str(timezone.now()))

    checks.check_keyed(closing(writes.credit))
    show("keyed on no row", writes.credit("c-3", 9, 500), Wallet.objects.create(pk=9, cents=0).pk,
         writes.credit("c-3", 9, 500), checks.balance(9))
    Payment.objects.create(receipt="", cents=1, wallet_id=7)
    show("keyed across a relation", attempt(Payment.objects.filter(keyed("join"), wallet__cents=500).update, cents=2))
    show("keyed delete that cascades", attempt(Wallet.objects.filter(keyed("cascade"), pk=7).delete))
    show("keyed with the time and no request", stamp(), attempt(stamp))


def check_enclosing_transactions():
    def three_tries(module, path, key):
        def view(request):
            module.charge(1, key, 500)
            return HttpResponse(status=201)
        return [attempt(lambda: post(view, key, path=path).status_code) for _ in range(3)]

    charged = checks.charge_counter()
    naive = altered(charges, "not transaction.get_autocommit()", "False")
    show("charge under ATOMIC_REQUESTS", *three_tries(charges, "/pay", "f"), ",", charged())
    show("naive charge under ATOMIC_REQUESTS", *three_tries(naive, "/pay", "f"), ",", charged())
    show("charge in a non-atomic view", *three_tries(charges, "/non-atomic", "f"), ",", charged(), ",", written())

    view = idempotency.idempotent(lambda request: charges.charge(1, "g", 500))
    show("charge under the wrapper", attempt(post, view, "g", path="/non-atomic"), ",", charged())
    transaction.set_autocommit(False)
    show("charge with autocommit off", attempt(charges.charge, 1, "g", 500), ",", charged())


show("version", django.__version__)
show("superuser", checks.sql("SELECT current_setting('is_superuser')"))
for atomic_requests in (False, True):
    connection.settings_dict["ATOMIC_REQUESTS"] = atomic_requests
    checks.heading = f"ATOMIC_REQUESTS={atomic_requests}, "
    checks.check_wrapper(send, idempotency)
    check_views()
checks.heading = ""
checks.check_once(closing(writes.credit_with_once))
if checks.sql("SELECT count(*) FROM pg_extension WHERE extname = 'idempotency'"):
    check_keyed()
else:
    show("keyed", attempt(writes.credit, "c-1", 7, 500))
checks.check_charge(closing(charges.charge), before_retry=lambda: None)
check_enclosing_transactions()

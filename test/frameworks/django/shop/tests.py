"""Every test uses the same keys, so each class needs the keys of its first test to be gone."""

from django.http import HttpResponse
from django.test import TestCase, TransactionTestCase

from .idempotency import idempotent
from .models import Payment, Wallet
from .testing import KeyedTestCase
from .writes import credit_with_once


@idempotent
def pay(request):
    Payment.objects.create(receipt="", cents=1)
    return HttpResponse(status=201)


class SameKeysTwice:
    def test_first(self):
        Wallet.objects.create(pk=7, cents=0)
        credit_with_once("c-1", 7, 500)
        response = self.client.post("/pay", HTTP_IDEMPOTENCY_KEY="a", user=1, view=pay)
        self.assertEqual((response.status_code, Payment.objects.count(), Wallet.objects.get().cents), (201, 1, 500))

    test_second = test_first


class RolledBack(SameKeysTwice, TestCase):
    pass


class Cleared(SameKeysTwice, KeyedTestCase):
    pass


class Naive(SameKeysTwice, TransactionTestCase):
    pass

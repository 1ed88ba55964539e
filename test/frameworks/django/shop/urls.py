"""Each request brings its user and its view in META, so that a test can try many views."""

from types import SimpleNamespace

from django.db import transaction
from django.http import HttpResponse
from django.urls import path
from django.utils.deprecation import MiddlewareMixin


class Harness(MiddlewareMixin):
    def process_request(self, request):
        user = request.META["user"]
        request.user = SimpleNamespace(pk=user, is_authenticated=user is not None)

    # The test client hears of errors through a signal, which would mix up concurrent requests.
    def process_exception(self, request, error):
        response = HttpResponse(status=500)
        response.error = error
        return response


def pay(request):
    return request.META["view"](request)


@transaction.non_atomic_requests
def pay_without_transaction(request):
    return pay(request)


urlpatterns = [path("pay", pay), path("non-atomic", pay_without_transaction)]

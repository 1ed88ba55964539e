"""Runs the worker of docs/provider-keys.md, for recipe_provider_keys.pl.  Usage: charge_workers.py CODE

Each line of input, "INVOICE MISHAP", starts a process that calls collect. It prints "done", or the
name or SQLSTATE of its error. If MISHAP names one of its steps, it first prints its process id
there, and waits for SIGUSR1. The mishap "500" replaces the provider's answer with that status.
"""

import os
import signal
import sys
from urllib.error import HTTPError

sys.path.insert(0, "docs/examples")
import connections


def work(invoice, mishap):
    real_call = connections.call_provider

    def step(name):
        if name == mishap:
            print(os.getpid(), flush=True)
            # The limit ends a worker that a failed test has left behind.
            if not signal.sigtimedwait([signal.SIGUSR1], 180):
                os._exit(1)

    def call_provider(*args, **options):
        step("before-call")
        try:
            return real_call(*args, **options)
        finally:
            step("after-call")
            if mishap == "500":
                raise HTTPError("", 500, "", None, None)

    connections.call_provider = call_provider
    page = {}
    exec(sys.argv[1], page)
    with connections.connect() as db:
        page["collect"](db, invoice)
        step("after-record")


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for line in sys.stdin:
    if os.fork() == 0:
        number, mishap = line.split()
        outcome = "done"
        try:
            work(int(number), mishap)
        except Exception as error:
            outcome = getattr(error, "sqlstate", None) or type(error).__name__
        print(outcome, flush=True)
        os._exit(0)

"""A client of test/lib/Provider.pm."""

import asyncio
import os
import socket

# Each runs once, after a charge has had its effect and before its receipt is returned.
during_next_call = []


def send(line):
    with socket.create_connection(("127.0.0.1", int(os.environ["PROVIDER_PORT"]))) as connection:
        connection.sendall(f"{line}\n".encode())
        return connection.makefile().readline().strip()


def charge(cents, idempotency_key):
    receipt = send(f"{cents} {idempotency_key}")
    if during_next_call:
        during_next_call.pop()()
    return receipt


async def charge_async(cents, idempotency_key):
    return await asyncio.to_thread(charge, cents, idempotency_key)


def charges():
    return len(send("?").split())

"""Decodes the changes of one table from pgoutput, the plugin behind logical replication."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any

Row = dict[str, str | None]


@dataclass
class Change:
    commit_lsn: int
    number: int  # within its transaction, from 0
    kind: str  # I, U or D
    old: Row | None  # the primary key of a deleted row, or of one whose key has changed
    new: Row | None


class Message(BytesIO):
    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("!" + layout, self.read(struct.calcsize("!" + layout)))

    def string(self) -> str:
        return b"".join(iter(lambda: self.read(1), b"\0")).decode()

    def column_names(self) -> list[str]:
        self.unpack("I")  # the table's OID
        self.string()  # its schema
        self.string()  # its name
        names = []
        for _ in range(self.unpack("cH")[1]):
            self.read(1)  # flags
            names.append(self.string())
            self.unpack("Ii")  # the type
        return names

    def row(self, names: list[str]) -> Row:
        """A large value that an update did not change is not sent, and so is left out."""
        row: Row = {}
        for name in names[: self.unpack("H")[0]]:
            form = self.read(1)
            if form != b"u":
                row[name] = None if form == b"n" else self.read(self.unpack("I")[0]).decode()
        return row


def decode(messages: Iterable[bytes]) -> Iterator[Change]:
    """Takes whole transactions, in version 1 of the protocol."""
    names: list[str] = []
    commit_lsn = number = 0
    for message in map(Message, messages):
        kind = message.read(1).decode()
        if kind == "B":
            commit_lsn, number = message.unpack("Q")[0], 0
        elif kind == "R":
            names = message.column_names()
        elif kind in "IUD":
            message.unpack("I")  # the table's OID
            rows = {}
            while which := message.read(1):
                rows[which == b"N"] = message.row(names)
            yield Change(commit_lsn, number, kind, old=rows.get(False), new=rows.get(True))
            number += 1

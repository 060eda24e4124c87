"""What an operator can do to the messages of a queue, by the names that the API takes."""

import enum


class RepairAction(enum.StrEnum):
    DELETE = enum.auto()
    ERASE = enum.auto()
    MOVE = enum.auto()
    COPY = enum.auto()
    RETRY = enum.auto()
    REPLAY = enum.auto()
    DELIVER_NOW = enum.auto()
    RELEASE = enum.auto()

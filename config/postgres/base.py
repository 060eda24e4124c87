"""Django's PostgreSQL backend, borrowing a connection for one statement or transaction at a time.

Django's own pooling lends one for a whole request. A few long polls, tails, or sends that wait for
room would then take them all, and a request whose client had left might never give its own back.
"""

from typing import Any

from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper

from config.postgres import pool


class DatabaseWrapper(base.DatabaseWrapper):
    # A node turns this on for the class once it has started, and the engine's threads turn it off
    # for their own instances: see messaging/engine/definitions.py.
    uses_pool = False

    _uses = 0  # open cursors, and calls in progress that must keep their connection
    _has_turn = False  # as one of the few transactions that may be open at once

    @property
    def pool(self) -> Any:
        if not self.uses_pool:
            return None
        return pool.current(self.get_connection_params, self._configure_connection)  # type: ignore[attr-defined]

    def connect(self) -> None:
        self._uses += 1  # Connecting sets autocommit, which must not give the connection back.
        try:
            super().connect()
        finally:
            self._uses -= 1

    def get_autocommit(self) -> bool:
        """Django would borrow a connection only to answer this."""
        return (self.uses_pool and self.connection is None) or super().get_autocommit()

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Django turns it off to begin a transaction, and on again after the end."""
        try:
            if self.uses_pool and not autocommit and not self._has_turn:
                pool.begin_transaction()
                self._has_turn = True
            super().set_autocommit(autocommit, *args, **kwargs)
        except BaseException:
            self.autocommit = True  # No transaction is open: it never began, or was cut off.
            raise
        finally:
            self._give_back()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._has_turn:
                self._has_turn = False
                pool.end_transaction()

    def _cursor(self, name: str | None = None) -> Any:
        self._uses += 1
        try:
            return _Cursor(super()._cursor(name), self)  # type: ignore[misc]
        except BaseException:
            self.end_use()
            raise

    def end_use(self) -> None:
        self._uses -= 1
        self._give_back()

    def _give_back(self) -> None:
        if self.uses_pool and self.autocommit and not (self._uses or self.in_atomic_block):
            self.close()


class _Cursor(CursorWrapper):
    """Says when it is closed. The cursor inside is Django's wrapper, which does all the rest."""

    db: DatabaseWrapper

    _is_closed = False

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        self.cursor.execute(*args, **kwargs)
        return self  # and not the cursor inside, which would be closed as this one is dropped

    def executemany(self, *args: Any, **kwargs: Any) -> Any:
        return self.cursor.executemany(*args, **kwargs)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                self.cursor.close()
            finally:
                self.db.end_use()

    def __del__(self) -> None:
        """Not all code closes its cursor, and each that did not would cost the pool a place."""
        self.close()

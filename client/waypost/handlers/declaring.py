"""Declaring handlers. Importing a module that declares them is all that registers them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from waypost.errors import IllegalArgument
from waypost.model.destinations import Destination, as_destination
from waypost.model.message import Message
from waypost.model.settings import check_count

F = TypeVar("F", bound=Callable[[Any], Any])  # takes a `waypost.Message` or an `aio.Message`


class HandlerOptions(TypedDict, total=False):
    """The keywords of `message_driven`. `Handler` has their meanings and defaults."""

    selector: str | None
    concurrency: int
    subscription: str | None
    transaction: Literal["container", "self"]
    prefetch: int
    factory: str | None
    final_errors: type[BaseException] | Iterable[type[BaseException]]


@dataclass(frozen=True)
class Handler:
    function: Callable[[Message], Any]
    destination: Destination
    selector: str | None = None
    concurrency: int = 1  # sessions; one keeps the destination's order
    subscription: str | None = None  # a shared durable subscription to a topic
    transaction: Literal["container", "self"] = "container"
    prefetch: int = 1  # for each session
    factory: str | None = None  # a connection factory's bound name, instead of the worker's
    final_errors: tuple[type[BaseException], ...] = ()  # not worth a retry, like MessageFormat

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency, 1)
        check_count("prefetch", self.prefetch, 0)
        if self.transaction not in ("container", "self"):
            raise IllegalArgument(
                f'transaction must be "container" or "self", not {self.transaction!r}.'
            )

    @property
    def name(self) -> str:
        return name_of(self.function)


declared: list[Handler] = []

# Each is entered around every call of a handler that is not a coroutine function.
handler_scopes: list[Callable[[], AbstractContextManager[object]]] = []


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def _exception_classes(given: Any) -> tuple[type[BaseException], ...]:
    classes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise IllegalArgument(f"final_errors takes exception classes, not {given!r}.")
    return classes


def message_driven(
    destination: Destination | str, **options: Unpack[HandlerOptions]
) -> Callable[[F], F]:
    """Have `waypost worker` call the function, plain or async, with each message.

    The receipt and all that the function sends through `message.session` commit when it returns,
    and roll back when it raises or calls `message.session.set_rollback_only()`. With
    `transaction="self"` it calls `message.session.commit()` itself. A returned value answers a
    message that has a `reply_to`. If it raises MessageFormat or one of `final_errors`, the message
    goes to its dead-letter queue with no further try.
    """
    target, fields = as_destination(destination), dict[str, Any](options)
    fields["final_errors"] = _exception_classes(options.get("final_errors", ()))

    def declare(function: F) -> F:
        declared.append(Handler(function, target, **fields))
        return function

    return declare

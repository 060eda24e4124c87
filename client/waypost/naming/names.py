"""The registry calls of both clients, with no I/O: each gives a request and reads its answer."""

import builtins
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from waypost.errors import IllegalArgument, InvalidName, UnexpectedType
from waypost.model.destinations import LOOKED_UP, Queue, Topic
from waypost.model.settings import Settings
from waypost.naming.rest import Access, Request, path_of

T = TypeVar("T")

RegistryCall = tuple[Request, Callable[[Any], T]]

# A new registry has factories under these names, so a type checker may count on them.
DefaultFactory = Literal["ConnectionFactory", "QueueConnectionFactory", "TopicConnectionFactory"]

_FACTORY_FIELDS = frozenset(field.name for field in dataclasses.fields(Settings))


@dataclass(frozen=True)
class LinkRef:
    """A name that stands for another: from the root, or from its own context if it starts `./`."""

    target: str


class Listing(NamedTuple):
    name: str
    type: str  # "queue", "topic", "connection_factory", "context" or "link"


class Binding(NamedTuple):
    name: str
    object: Any


def _nothing(answer: Any) -> None:
    return None


@dataclass(frozen=True)
class Names:
    """One context of the name tree."""

    access: Access
    path: str
    factory_class: type[Settings]
    make_context: Callable[["Names"], Any]

    def lookup(self, name: str, kind: type | None = None) -> RegistryCall[Any]:
        path = self._full(name)

        def build(answer: dict[str, Any]) -> Any:
            found = self._build(answer)
            if kind is not None and not isinstance(found, kind):
                its, asked = _public_name(type(found)), _public_name(kind)
                raise UnexpectedType(f"{path!r} leads to the type {its}, not {asked}.")
            if isinstance(found, Topic):
                LOOKED_UP[found] = path
            return found

        return Request("GET", f"lookup/{path_of(path)}"), build

    def lookup_link(self, name: str) -> RegistryCall[Any]:
        """As `lookup`, but a link at the end of the name is given itself, as a `LinkRef`."""
        return self.lookup(name)[0]._replace(params={"follow": "false"}), self._build

    def list(self, name: str = "") -> RegistryCall[builtins.list[Listing]]:
        """The name and type of each direct child of a context, sorted."""
        request = Request("GET", f"names/{path_of(self._full(name))}")
        return request, lambda children: [Listing(each["name"], each["type"]) for each in children]

    def list_bindings(self, name: str = "") -> RegistryCall[builtins.list[Binding]]:
        """The name and object of each direct child of a context, sorted."""
        return self.list(name)[0], lambda children: [
            Binding(each["name"], self._build(each["object"])) for each in children
        ]

    def bind(self, name: str, target: Queue | Topic | Settings | LinkRef) -> RegistryCall[None]:
        """Bind a free name to an existing queue, topic or connection factory, or to a link."""
        return Request("POST", self._writable(name), _describe(target)), _nothing

    def rebind(self, name: str, target: Queue | Topic | Settings | LinkRef) -> RegistryCall[None]:
        """Bind a name, in place of whatever it holds."""
        return Request("PUT", self._writable(name), _describe(target)), _nothing

    def unbind(self, name: str) -> RegistryCall[None]:
        """Remove a name, if it is there. A destination and its messages are left alone."""
        return Request("DELETE", self._writable(name)), _nothing

    def rename(self, old: str, new: str) -> RegistryCall[None]:
        """Move a name, with all that is below it, atomically."""
        body = {"name": self._full(old, writing=True), "to": self._full(new, writing=True)}
        return Request("POST", "rename", body), _nothing

    def create_subcontext(self, name: str) -> RegistryCall[Any]:
        return Request("POST", self._writable(name), {"type": "context"}), self._build

    def destroy_subcontext(self, name: str) -> RegistryCall[None]:
        """Remove an empty context, if it is there."""
        return Request("DELETE", self._writable(name), params={"context": "true"}), _nothing

    def _full(self, name: str, *, writing: bool = False) -> str:
        if not isinstance(name, str) or "\n" in name:  # no route of the API matches a newline
            raise InvalidName(f"{name!r} is not a name.")
        if writing and not name:
            raise InvalidName("The empty name is the context itself, and cannot be written to.")
        return f"{self.path}/{name}" if self.path and name else self.path or name

    def _writable(self, name: str) -> str:
        return f"names/{path_of(self._full(name, writing=True))}"

    def _build(self, found: dict[str, Any]) -> Any:
        match found["type"]:
            case "queue":
                return Queue(found["name"])
            case "topic":
                return Topic(found["name"])
            case "link":
                return LinkRef(found["target"])
            case "context":
                return self.make_context(dataclasses.replace(self, path=found["name"]))
        fields = {name: value for name, value in found.items() if name in _FACTORY_FIELDS}
        for name in ("user", "password", "token", "ssl_context"):
            fields[name] = getattr(self.access, name)
        return self.factory_class(**fields)


def _public_name(kind: type) -> str:
    """Both clients have a `Context` and a `ConnectionFactory`: say which is meant."""
    prefix = "aio." if kind.__module__.startswith("waypost.aio") else ""
    return prefix + getattr(kind, "__name__", str(kind))


def _describe(target: object) -> dict[str, str]:
    if isinstance(target, Queue | Topic):
        return {"type": target.kind, "target": target.name}
    if isinstance(target, Settings) and target.name:
        return {"type": "connection_factory", "target": target.name}
    if isinstance(target, LinkRef):
        return {"type": "link", "target": target.target}
    raise IllegalArgument(
        f"Only a Queue, a Topic, a LinkRef or a looked-up factory can be bound, not {target!r}."
    )


class ContextFront:
    """What the contexts of both clients share. Two are equal if they show the same names."""

    _names: Names

    @property
    def name(self) -> str:
        """The context's name, from the root."""
        return self._names.path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ContextFront) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"<Context {self.name!r} at {self._names.access.url}>"

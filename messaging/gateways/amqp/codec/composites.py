"""The standard's composite types, which travel as described lists.

A class lists a type's fields in order. Each annotation says what the field may hold and how it is
written. An absent field is None, and whoever reads it knows its default.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Meta

from messaging.gateways.amqp.codec import encoding
from messaging.gateways.amqp.codec.conditions import Malformed
from messaging.gateways.amqp.codec.values import Described, Symbol, Timestamp, ULong

C = TypeVar("C", bound="Composite")

_BY_DESCRIPTOR: dict[int | str, type["Composite"]] = {}


class Composite(msgspec.Struct, array_like=True):
    code: ClassVar[int]

    def encode(self) -> bytes:
        fields = zip(_writers(type(self)), msgspec.structs.astuple(self), strict=True)
        written = [encoding.NULL if value is None else write(value) for write, value in fields]
        return encoding.composite(self.code, written)


def described_as(code: int, name: str) -> Callable[[type[C]], type[C]]:
    def register(cls: type[C]) -> type[C]:
        cls.code = code
        _BY_DESCRIPTOR[code] = _BY_DESCRIPTOR[f"amqp:{name}:list"] = cls
        return cls

    return register


def recognise(value: Any) -> Any:
    """A composite in place of a value that is one. Raises Malformed if its fields are wrong."""
    if type(value) is not Described or type(value.descriptor) not in (int, str):
        return value
    if (cls := _BY_DESCRIPTOR.get(value.descriptor)) is None:
        return value
    if type(value.value) is not list:
        raise Malformed(f"{cls.__name__} must be a list.")
    return build(cls, [recognise(x) if type(x) is Described else x for x in value.value])


def build(cls: type[C], fields: Any) -> C:
    try:
        return msgspec.convert(fields, cls)
    except msgspec.ValidationError as error:
        raise Malformed(f"{cls.__name__} has a wrong field: {error}.") from None


def several(field: list[str] | str | None) -> list[str]:
    """The values of a field that may hold none, one or an array of them."""
    return [field] if isinstance(field, str) else field or []


@cache
def _writers(cls: type[Composite]) -> list[Callable[[Any], bytes]]:
    def writer(hint: Any) -> Callable[[Any], bytes]:
        annotated = (each for each in (hint, *get_args(hint)) if hasattr(each, "__metadata__"))
        return next((each.__metadata__[-1] for each in annotated), _write_any)

    hints = get_type_hints(cls, include_extras=True)
    return [writer(hints[name]) for name in cls.__struct_fields__]


def _write_any(value: Any) -> bytes:
    return value.encode() if isinstance(value, Composite) else encoding.encode(value)


def _write_fields(fields: dict[str, Any]) -> bytes:
    return encoding.encode({Symbol(name): value for name, value in fields.items()})


U8 = Annotated[int, Meta(ge=0, le=0xFF), encoding.fixed(0x50, "B")]
U16 = Annotated[int, Meta(ge=0, le=0xFFFF), encoding.fixed(0x60, "H")]
U32 = Annotated[int, Meta(ge=0, le=0xFFFFFFFF), encoding.uint]
U64 = Annotated[int, Meta(ge=0), lambda value: encoding.encode(ULong(value))]
Moment = Annotated[int, lambda value: encoding.encode(Timestamp(value))]
Word = Annotated[str, encoding.symbol]
Words = Annotated[list[str] | str, lambda names: encoding.symbols(several(names))]
Fields = Annotated[dict[str, Any], _write_fields]

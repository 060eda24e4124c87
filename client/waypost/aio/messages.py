"""The message classes of `waypost.aio`.

At run time they are the classes of `waypost`. A type checker sees subclasses whose `acknowledge`,
`nack`, `reject` and `session` are asynchronous, and so can report a missing `await`.
"""

from typing import TYPE_CHECKING

from waypost.aio.client import Message
from waypost.model import typed_messages

__all__ = ["BytesMessage", "MapMessage", "Message", "ObjectMessage", "StreamMessage", "TextMessage"]

if TYPE_CHECKING:

    class BytesMessage(Message, typed_messages.BytesMessage): ...

    class MapMessage(Message, typed_messages.MapMessage): ...

    class ObjectMessage(Message, typed_messages.ObjectMessage): ...

    class StreamMessage(Message, typed_messages.StreamMessage): ...

    class TextMessage(Message, typed_messages.TextMessage): ...

else:
    from waypost.model.typed_messages import (
        BytesMessage,
        MapMessage,
        ObjectMessage,
        StreamMessage,
        TextMessage,
    )

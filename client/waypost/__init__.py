"""The Waypost client. `waypost.aio` has the same names for asyncio."""

from waypost.fronts.public import *  # noqa: F403
from waypost.model.message import Message as Message
from waypost.model.typed_messages import BytesMessage as BytesMessage
from waypost.model.typed_messages import MapMessage as MapMessage
from waypost.model.typed_messages import ObjectMessage as ObjectMessage
from waypost.model.typed_messages import StreamMessage as StreamMessage
from waypost.model.typed_messages import TextMessage as TextMessage
from waypost.sync.client import Browser as Browser
from waypost.sync.client import Connection as Connection
from waypost.sync.client import ConnectionFactory as ConnectionFactory
from waypost.sync.client import Consumer as Consumer
from waypost.sync.client import Producer as Producer
from waypost.sync.client import Session as Session
from waypost.sync.client import XAResource as XAResource
from waypost.sync.context import Context as Context
from waypost.sync.context import InitialContext as InitialContext

"""The Waypost client for asyncio, with the same names as `waypost`."""

from waypost.aio.client import Browser as Browser
from waypost.aio.client import Connection as Connection
from waypost.aio.client import ConnectionFactory as ConnectionFactory
from waypost.aio.client import Consumer as Consumer
from waypost.aio.client import Producer as Producer
from waypost.aio.client import Session as Session
from waypost.aio.client import XAResource as XAResource
from waypost.aio.context import Context as Context
from waypost.aio.context import InitialContext as InitialContext
from waypost.aio.messages import BytesMessage as BytesMessage
from waypost.aio.messages import MapMessage as MapMessage
from waypost.aio.messages import Message as Message
from waypost.aio.messages import ObjectMessage as ObjectMessage
from waypost.aio.messages import StreamMessage as StreamMessage
from waypost.aio.messages import TextMessage as TextMessage
from waypost.fronts.public import *  # noqa: F403

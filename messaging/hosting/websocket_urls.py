"""The gateways' WebSocket addresses. Each gateway asks for its own login."""

from django.urls import path

from messaging.gateways.amqp.codec import frames as amqp
from messaging.gateways.amqp.websocket import AmqpConsumer
from messaging.gateways.native.gateway import NativeGateway
from messaging.gateways.stomp import frames as stomp
from messaging.gateways.stomp.websocket import StompConsumer
from messaging.gateways.websocket import GatewayConsumer
from messaging.hosting.runtime import log_in
from waypost.wire.frames import WEBSOCKET_PATH


class NativeConsumer(GatewayConsumer):
    gateway = NativeGateway


websocket_urlpatterns = [
    path(WEBSOCKET_PATH.lstrip("/"), NativeConsumer.as_asgi(log_in=log_in)),
    path(stomp.WEBSOCKET_PATH.lstrip("/"), StompConsumer.as_asgi(log_in=log_in)),
    path(amqp.WEBSOCKET_PATH.lstrip("/"), AmqpConsumer.as_asgi(log_in=log_in)),
]

"""Sockets, for both clients: TCP or WebSocket, with or without TLS."""

"""Bridges move messages between this broker and another, as a client of both."""

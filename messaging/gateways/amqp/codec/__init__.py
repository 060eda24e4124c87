"""AMQP's types and frames, to and from bytes. Nothing here knows of a socket or of the engine."""

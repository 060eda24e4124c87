"""The REST API for messages. Each view only translates to messaging.operations."""

"""The name registry, reached through the REST API."""

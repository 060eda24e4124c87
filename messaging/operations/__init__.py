"""What operators do to messages. The console and the REST API only translate to these calls.

Each call takes the `Caller`, checks their rights, and records what it changes.
"""

"""A broker that teams share: no ordinary act loses a message, leaks one, or stops a client."""

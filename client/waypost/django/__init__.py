"""The optional Django app: add "waypost.django" to INSTALLED_APPS.

`send` joins the database's transaction through an outbox, and `once` applies a handler's database
changes once for each message through an inbox.
"""

from waypost.django.conf import initial_context
from waypost.django.inbox import once
from waypost.django.outbox import send

__all__ = ["initial_context", "once", "send"]

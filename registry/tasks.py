"""The registry's periodic chore."""

import time
from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

from registry.models import CatalogChange, Lookup, Registry, SignOn

LOOKUPS_KEPT = timedelta(days=30)
_REVISIONS_KEPT = 1000


@shared_task  # type: ignore[untyped-decorator]
def tidy() -> None:
    """Forget old lookups, expired sessions, and revisions that no node can still need."""
    Lookup.objects.filter(at__lt=timezone.now() - LOOKUPS_KEPT).delete()
    CatalogChange.objects.filter(revision__lt=Registry.get().revision - _REVISIONS_KEPT).delete()
    SignOn.objects.filter(confirmed_at__lt=time.time() - settings.SESSION_COOKIE_AGE).delete()
    call_command("clearsessions")

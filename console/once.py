"""Makes a form act once, however often a double click or a reload sends it."""

import hashlib
import time
from datetime import timedelta

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone

from console.models import Submission
from waypost.errors import IllegalState

FIELD = "once"
LANDING = "Content-Location"  # set by a view whose answer to a change is not a redirect

_KEPT = timedelta(days=1)
_WAIT_SECONDS, _POLL_SECONDS = 60, 0.05


def key_of(request: HttpRequest) -> str:
    """One page's buttons share a mark, and differ by the address that they post to."""
    if request.method != "POST" or not (mark := request.POST.get(FIELD)):
        return ""
    return hashlib.sha256(
        repr((request.user.pk, mark, request.get_full_path())).encode()
    ).hexdigest()


def claim(request: HttpRequest, key: str) -> HttpResponse | None:
    """None for the first. A repeat waits for that, and goes where it went."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        first, is_new = Submission.objects.get_or_create(key=key)
        if is_new:
            Submission.objects.filter(at__lt=timezone.now() - _KEPT).delete()
            return None
        if first.landing:
            messages.info(request, "That had been done already, and was not done again.")
            return HttpResponseRedirect(first.landing)
        if time.monotonic() > deadline:
            raise IllegalState("This form was sent before, and its outcome is not known.")
        time.sleep(_POLL_SECONDS)


def finish(key: str, response: HttpResponse) -> None:
    """A form that has changed nothing may be sent again."""
    row = Submission.objects.filter(key=key)
    if landing := response.get("Location") or response.get(LANDING):
        row.update(landing=landing)
    else:
        row.delete()

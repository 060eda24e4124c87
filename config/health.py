"""The two probes. They need no login, and tell nothing but yes or no."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from messaging.hosting import runtime
from registry.models import Registry


@login_not_required
@csrf_exempt
@require_safe
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "alive"})


@login_not_required
@csrf_exempt
@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    """200 once both stores answer and every listener accepts."""
    try:
        is_ready = runtime.ready() and Registry.objects.exists()
    except DatabaseError:
        is_ready = False
    if is_ready:
        return JsonResponse({"status": "ready"})
    return JsonResponse({"status": "not ready"}, status=503)

"""Django admin, for operators, with each change recorded as theirs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.decorators import method_decorator

from registry import auth, changes
from waypost.errors import WaypostError


class OperatorSite(admin.AdminSite):
    site_header = site_title = "Waypost admin"

    def has_permission(self, request: HttpRequest) -> bool:
        return auth.is_operator(request.user)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if self.has_permission(request):
            return HttpResponseRedirect("/admin/")
        if request.user.is_authenticated:
            raise PermissionDenied("Django admin is for operators.")
        return redirect_to_login(request.GET.get("next", "/admin/"))

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @wraps(view)
        def attributed(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if request.method != "POST":
                return view(request, *args, **kwargs)
            try:
                with changes.editing(auth.principal_of(request)):
                    return view(request, *args, **kwargs)
            except WaypostError as error:
                messages.error(request, str(error))
                return HttpResponseRedirect(request.get_full_path())

        return super().admin_view(attributed, cacheable)

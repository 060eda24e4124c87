"""The registry's routes under /api/v1/."""

from django.contrib.auth.decorators import login_required
from django.urls import URLPattern, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from registry import teams
from registry.api import access, naming, objects, running, sharing, transfer


def _collection(prefix: str, view: type[objects.Collection], converter: str) -> list[URLPattern]:
    one = view.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})
    return [
        path(prefix, view.as_view({"get": "list", "post": "create"})),
        path(f"{prefix}/<{converter}:name>", one),
    ]


urlpatterns = [
    path("lookup/", naming.RootLookupView.as_view()),
    path("lookup/<path:name>", naming.LookupView.as_view()),
    path("names/", naming.RootNameView.as_view()),
    path("names/<path:name>", naming.NameView.as_view()),
    path("rename", naming.RenameView.as_view()),
    path("history/<path:name>", naming.HistoryView.as_view()),
    path("revert/<int:change>", naming.RevertView.as_view()),
    path("lookups/<path:name>", naming.ReadersView.as_view()),
    *_collection("queues", objects.Queues, "path"),
    *_collection("topics", objects.Topics, "path"),
    *_collection("factories", objects.Factories, "path"),
    *_collection("users", access.Users, "str"),
    *_collection("groups", access.Groups, "str"),
    *_collection("grants", access.Grants, "int"),
    *_collection("teams", sharing.Teams, "str"),
    *(
        path(f"teams/<str:name>/{kind}s/<str:member>", sharing.MemberView.as_view(kind=kind))
        for kind in teams.MEMBER_KINDS
    ),
    *_collection("policies", sharing.Policies, "path"),
    *_collection("declared-subscriptions", sharing.Declarations, "path"),
    *_collection("notifiers", sharing.Notifiers, "str"),
    path("notifiers/<str:name>/secret", sharing.NotifierSecretView.as_view()),
    *_collection("schedules", running.Schedules, "str"),
    *_collection("bridges", running.Bridges, "str"),
    path("password", access.PasswordView.as_view()),
    path("tokens", access.TokensView.as_view()),
    path("tokens/<int:token>", access.TokenView.as_view()),
    path("export", transfer.ExportView.as_view()),
    path("apply", transfer.ApplyView.as_view()),
    path("apply-files", transfer.ApplyFilesView.as_view()),
    path("definitions-schema", transfer.SchemaView.as_view()),
    path("audit", access.AuditView.as_view()),
    path("whoami", access.WhoView.as_view()),
    path("schema", SpectacularJSONAPIView.as_view(), name="api-schema"),
    path(
        "docs",
        login_required(SpectacularSwaggerSplitView.as_view(url_name="api-schema")),
        name="api-docs",
    ),
]

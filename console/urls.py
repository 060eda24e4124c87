from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, include, path

from console.views import (
    access,
    broker,
    browsing,
    definitions,
    destinations,
    factories,
    home,
    message,
    names,
    repairs,
)

app_name = "console"

# Below a destination's uid or a subscription's id, so that an address survives a rename.
_backlog = [
    path("", browsing.messages, name="destination"),
    path("search/", browsing.search_step, name="search"),
    path("dead/", browsing.dead, name="dead"),
    path("tail/", browsing.tail, name="tail"),
    path("export/", browsing.export, name="export"),
    path("consumers/", destinations.consumers, name="consumers"),
    path("charts/", destinations.charts, name="charts"),
    path("settings/", destinations.settings, name="settings"),
    path("connect/", destinations.connect, name="connect"),
    path("audit/", destinations.log, name="destination-audit"),
    path("edit/", destinations.edit, name="edit"),
    path("delete/", destinations.delete, name="delete"),
    path("free/", destinations.free, name="free"),
    path("pause/", destinations.pause, {"paused": True}, name="pause"),
    path("resume/", destinations.pause, {"paused": False}, name="resume"),
    path("send/", message.send, name="send"),
    path("act/", repairs.act, name="act"),
    path("import/", repairs.import_, name="import"),
    path("messages/<str:ticket>/", message.message, name="message"),
    path("messages/<str:ticket>/body/", message.body, name="body"),
    path("messages/<str:ticket>/resend/", message.resend, name="resend"),
]


def _holders(kind: str) -> list[URLPattern]:
    which = {"kind": kind}
    return [
        path(f"{kind}s/new/", access.edit, which, name=f"new-{kind}"),
        path(f"{kind}s/<int:key>/", access.holder, which, name=kind),
        path(f"{kind}s/<int:key>/edit/", access.edit, which, name=f"edit-{kind}"),
        path(f"{kind}s/<int:key>/delete/", access.delete, which, name=f"delete-{kind}"),
        path(f"{kind}s/<int:key>/grant/", access.grant, which, name=f"grant-{kind}"),
    ]


urlpatterns = [
    path("", home.home, name="home"),
    path("login/", home.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("go/", home.jump, name="jump"),
    path("queues/new/", destinations.create, {"kind": "queue"}, name="new-queue"),
    path("topics/new/", destinations.create, {"kind": "topic"}, name="new-topic"),
    path("destinations/<slug:key>/", include(_backlog)),
    *(
        path(f"{section}/", broker.live_page, {"section": section}, name=section)
        for section in ("subscriptions", "jobs", "connections", "health")
    ),
    path("jobs/<int:number>/", repairs.job, name="job"),
    path("jobs/<int:number>/cancel/", repairs.cancel, name="cancel"),
    path("jobs/<int:number>/undo/", repairs.undo, name="undo"),
    path("jobs/<int:number>/erase/", repairs.erase, name="erase"),
    path("connections/<str:connection>/close/", broker.close, name="close"),
    path("health/<str:segment>/give-up/", broker.give_up, name="give-up"),
    path("transactions/", broker.transactions, name="transactions"),
    path("transactions/<str:xid>/commit/", broker.settle, {"commit": True}, name="commit"),
    path("transactions/<str:xid>/rollback/", broker.settle, {"commit": False}, name="rollback"),
    path("names/", names.name, name="name"),
    path("names/bind/", names.bind, name="bind"),
    path("names/rename/", names.rename, name="rename"),
    path("names/unbind/", names.unbind, name="unbind"),
    path("names/revert/<int:change>/", names.revert, name="revert"),
    path("factories/", factories.index, name="factories"),
    path("factories/new/", factories.edit, name="new-factory"),
    path("factories/<int:key>/", factories.factory, name="factory"),
    path("factories/<int:key>/edit/", factories.edit, name="edit-factory"),
    path("factories/<int:key>/delete/", factories.delete, name="delete-factory"),
    path("definitions/", definitions.apply, name="definitions"),
    *(
        path(
            f"definitions/{file}",
            definitions.download,
            {"format": format, "file_name": file},
            name=name,
        )
        for name, format, file in (
            ("yaml", "yaml", "waypost.yaml"),
            ("jndi", "properties", "jndi.properties"),
        )
    ),
    path("access/", access.index, name="access"),
    *_holders("user"),
    *_holders("group"),
    path("users/<int:key>/token/", access.new_token, name="new-token"),
    path("tokens/<int:key>/revoke/", access.revoke_token, name="revoke-token"),
    path("grants/<int:key>/revoke/", access.revoke_grant, name="revoke-grant"),
    path("audit/", access.log, name="audit"),
]

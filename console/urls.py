from django.urls import URLPattern, include, path

from console.views import (
    access,
    alerts,
    audit_log,
    broker,
    browsing,
    definitions,
    destinations,
    factories,
    finding,
    following,
    home,
    login,
    message,
    names,
    policies,
    repairs,
    running,
    teams,
)
from registry.teams import MEMBER_KINDS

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
    path("waiting/<int:sequence>/", following.waiting, name="waiting"),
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


def _running(kind: str) -> list[URLPattern]:
    which, one = {"kind": kind}, f"{kind}s/<slug:uid>"
    return [
        path(f"{kind}s/", running.index, which, name=f"{kind}s"),
        path(f"{kind}s/new/", running.edit, which, name=f"new-{kind}"),
        path(f"{one}/edit/", running.edit, which, name=f"edit-{kind}"),
        path(f"{one}/pause/", running.pause, which | {"paused": True}, name=f"pause-{kind}"),
        path(f"{one}/resume/", running.pause, which | {"paused": False}, name=f"resume-{kind}"),
        path(f"{one}/delete/", running.delete, which, name=f"delete-{kind}"),
    ]


urlpatterns = [
    path("", home.home, name="home"),
    path("login/", login.Login.as_view(), name="login"),
    path("login/oidc/", login.sign_on, name="sign-on"),
    path("login/oidc/callback/", login.signed_on, name="signed-on"),
    path("logout/", login.Logout.as_view(), name="logout"),
    path("password/", access.password, name="password"),
    path("view/", home.view_team, name="view-team"),
    path("go/", finding.jump, name="jump"),
    path("find/", finding.hunt, name="hunt"),
    path("timeline/", following.timeline, name="timeline"),
    path("map/", following.flows, name="flows"),
    path("map/asyncapi.json", following.export, name="asyncapi"),
    path("suggest/", finding.suggest, name="suggest"),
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
    path("audit/", audit_log.log, name="audit"),
    path("teams/", teams.index, name="teams"),
    path("teams/new/", teams.edit, name="new-team"),
    path("teams/<int:key>/", teams.team, name="team"),
    path("teams/<int:key>/edit/", teams.edit, name="edit-team"),
    path("teams/<int:key>/delete/", teams.delete, name="delete-team"),
    *(
        path(f"teams/<int:key>/{kind}s/{verb}/", view, {"kind": kind}, name=f"{verb}-team-{kind}")
        for kind in MEMBER_KINDS
        for verb, view in (("set", teams.member), ("remove", teams.remove_member))
    ),
    path("policies/", policies.index, name="policies"),
    path("policies/new/", policies.edit, name="new-policy"),
    path("policies/<int:key>/edit/", policies.edit, name="edit-policy"),
    path("policies/<int:key>/delete/", policies.delete, name="delete-policy"),
    path("subscriptions/declare/", policies.declare, name="declare"),
    path("subscriptions/declared/<int:key>/edit/", policies.declare, name="edit-declaration"),
    path("subscriptions/declared/<int:key>/remove/", policies.undeclare, name="undeclare"),
    *_running("schedule"),
    *_running("bridge"),
    path("repeating/pause/", running.pause_repeating, {"paused": True}, name="pause-repeating"),
    path("repeating/resume/", running.pause_repeating, {"paused": False}, name="resume-repeating"),
    path("repeating/cancel/", running.cancel_repeating, name="cancel-repeating"),
    path("alerts/", alerts.index, name="alerts"),
    path("alerts/silence/", alerts.silence, name="silence"),
    path("alerts/silences/<int:key>/end/", alerts.unsilence, name="unsilence"),
    path("notifiers/", alerts.list_notifiers, name="notifiers"),
    path("notifiers/new/", alerts.edit_notifier, name="new-notifier"),
    path("notifiers/<int:key>/edit/", alerts.edit_notifier, name="edit-notifier"),
    path("notifiers/<int:key>/secret/", alerts.renew_secret, name="notifier-secret"),
    path("notifiers/<int:key>/test/", alerts.test_notifier, name="test-notifier"),
    path("notifiers/<int:key>/delete/", alerts.delete_notifier, name="delete-notifier"),
]

"""The message routes under /api/v1/."""

from django.urls import path

from messaging.api import alerting, exchanging, finding, following, observing, repairing, running

urlpatterns = [
    path("send", exchanging.BatchView.as_view()),
    path("send/<path:name>", exchanging.SendView.as_view()),
    path("request/<path:name>", exchanging.RequestView.as_view()),
    path("receive/<path:name>", exchanging.ReceiveView.as_view()),
    path("leases/<str:receipt>/ack", exchanging.AcknowledgeView.as_view()),
    path("leases/<str:receipt>/renew", exchanging.RenewView.as_view()),
    path("leases/<str:receipt>/nack", exchanging.NackView.as_view()),
    path("leases/<str:receipt>/reject", exchanging.RejectView.as_view()),
    path("browse/<path:name>", finding.BrowseView.as_view()),
    path("find", finding.HuntView.as_view()),
    path("trace", following.TraceView.as_view()),
    path("asyncapi", following.AsyncApiView.as_view()),
    path("causes/<path:name>", finding.CausesView.as_view()),
    path("tail/<path:name>", finding.TailView.as_view()),
    path("export-messages/<path:name>", finding.ExportView.as_view()),
    path("import-messages/<path:name>", repairing.ImportView.as_view()),
    path("purge/<path:name>", repairing.PurgeView.as_view()),
    path("repair/<path:name>", repairing.RepairView.as_view()),
    path("resend/<path:name>", repairing.ResendView.as_view()),
    path("pause/<path:name>", repairing.PauseView.as_view()),
    path("resume/<path:name>", repairing.PauseView.as_view(paused=False)),
    path("jobs", repairing.JobsView.as_view()),
    path("jobs/<int:job>", repairing.JobView.as_view()),
    path("jobs/<int:job>/cancel", repairing.CancelView.as_view()),
    path("jobs/<int:job>/undo", repairing.BinView.as_view()),
    path("jobs/<int:job>/erase", repairing.BinView.as_view(closing="empty")),
    path("status", observing.StatusesView.as_view()),
    path("status/<path:name>", observing.StatusView.as_view()),
    path("series/<path:name>", observing.SeriesView.as_view()),
    path("connections", observing.ConnectionsView.as_view()),
    path("connections/<str:connection>", observing.ConnectionView.as_view()),
    path("subscriptions", observing.SubscriptionsView.as_view()),
    path("subscriptions/<str:subscription>", observing.SubscriptionView.as_view()),
    path("alerts", alerting.AlertsView.as_view()),
    path("silences", alerting.SilencesView.as_view()),
    path("silences/<int:silence>", alerting.SilenceView.as_view()),
    path("notifiers/<str:name>/test", alerting.NotifierTestView.as_view()),
    path("teams/<str:name>/usage", alerting.UsageView.as_view()),
    path("bridge-states", running.BridgeStatesView.as_view()),
    path("schedule-states", running.ScheduleStatesView.as_view()),
    path("repeating", running.RepeatingView.as_view()),
    *(
        path(f"repeating/{act}", running.SteerView.as_view(act=act))
        for act in ("pause", "resume", "cancel")
    ),
    path("health", observing.HealthView.as_view()),
    path("damaged-segments/<str:segment>", observing.DamagedSegmentView.as_view()),
    path("transactions", observing.BranchesView.as_view()),
    path("transactions/<str:xid>/commit", observing.BranchView.as_view()),
    path("transactions/<str:xid>/rollback", observing.BranchView.as_view(commit=False)),
]

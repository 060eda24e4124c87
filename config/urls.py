from django.contrib import admin
from django.urls import include, path, re_path

from config import health
from messaging.api.observing import MetricsView
from registry.api.views import UnknownRoute

urlpatterns = [
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("admin/", admin.site.urls),
    path("api/v1/", include("registry.api.urls")),
    path("api/v1/", include("messaging.api.urls")),
    path("metrics", MetricsView.as_view()),
    path("", include("console.urls")),
    re_path("^api/", UnknownRoute.as_view()),
]

"""The Celery application. It runs chores and bulk jobs, never delivery."""

import os
import sys
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")


# Celery looks for modules in the current folder first, which may have a `messaging` of its own.
class _Loader(AppLoader):  # type: ignore[misc]
    def import_from_cwd(self, module: str, imp: Any = None, package: str | None = None) -> Any:
        return (imp or self.import_module)(module, package=package)


_import_path = list(sys.path)
app = Celery("waypost", loader=f"{__name__}:_Loader")
sys.path[:] = _import_path
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()  # views and jobs run in threads, and Celery's "current" app is per thread

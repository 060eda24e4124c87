from importlib import import_module

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "config"

    def ready(self) -> None:
        # Django projects do this in the package's __init__, which the supervisor also imports.
        import_module("config.celery")

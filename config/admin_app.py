"""Puts Waypost's site in the place of Django's default admin site."""

from django.contrib.admin import apps


class OperatorAdmin(apps.AdminConfig):
    default_site = "registry.admin_site.OperatorSite"

"""The registry's own bookkeeping."""

from django.db import models

from registry.models.base import new_uid


class Registry(models.Model):
    """The one row that identifies this registry. Writers lock it, so they take turns."""

    uid = models.CharField(max_length=32, default=new_uid)
    revision = models.BigIntegerField(default=0)
    secret_key = models.CharField(max_length=200, blank=True)  # shared by the nodes
    furnished = models.BooleanField(default=False)  # the first start has made its objects
    has_store = models.BooleanField(default=False)  # so an empty Redis means lost messages

    @classmethod
    def get(cls) -> "Registry":
        return cls.objects.get_or_create(pk=1)[0]


class Placing(models.Model):
    """The place that a destination or subscription was given when one Redis moved to a cluster."""

    uid = models.CharField(max_length=32, primary_key=True)
    place = models.PositiveSmallIntegerField()


class CatalogChange(models.Model):
    """What one revision touched, so that a node re-reads only that."""

    revision = models.BigIntegerField(primary_key=True)
    part = models.CharField(max_length=12)
    key = models.TextField(blank=True)


class AuditEntry(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=150)
    actor_id = models.BigIntegerField(null=True)
    action = models.CharField(max_length=50)
    kind = models.CharField(max_length=30, blank=True)
    name = models.CharField(max_length=600, blank=True)
    # What the entry is about, whatever that is called later: see registry.audit.
    uid = models.CharField(max_length=40, blank=True, db_index=True)
    detail = models.JSONField(default=dict)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["kind", "name"])]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.kind} {self.name}"

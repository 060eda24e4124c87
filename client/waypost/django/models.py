from django.db import models
from django.utils import timezone


class OutboxMessage(models.Model):
    """A message whose transaction has committed, and that the broker has not yet confirmed."""

    destination = models.TextField()  # as "name://jms/orders"
    envelope = models.BinaryField()
    created = models.DateTimeField(default=timezone.now)
    error = models.TextField(default="")  # why the broker last refused it
    parked = models.BooleanField(default=False)  # it can never be accepted, so it is passed over

    def __str__(self) -> str:
        return f"Message {self.pk} to {self.destination}"


class InboxRecord(models.Model):
    """Proof that a handler's changes for one message have committed."""

    key = models.CharField(primary_key=True, max_length=64)  # a hash of the handler and the id
    handled = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.key

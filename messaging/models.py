"""What messaging keeps in SQL: bulk jobs, figures over time, traffic, and alerts."""

from django.db import models

from registry.definitions import Principal
from registry.models import Notifier
from registry.models.base import new_uid


class Job(models.Model):
    """One operation on many messages, and how far it has come."""

    class Status(models.TextChoices):
        PREPARING = "preparing"  # an import whose file is still being read
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"
        FAILED = "failed"

    uid = models.CharField(max_length=32, default=new_uid)  # names its sends in Redis
    action = models.CharField(max_length=20)
    backlog = models.CharField(max_length=40, db_index=True)  # a Backlog's key
    lane = models.CharField(max_length=40)
    subject = models.CharField(max_length=1100)  # its name at the time
    # JSON, as text since jsonb cannot hold a NUL: the messages, or the destination that it deleted.
    selection = models.TextField(blank=True)
    # As it was then: the address that messages go to, or a deleted subscription's topic.
    target = models.CharField(max_length=600, blank=True)
    target_uid = models.CharField(max_length=32, blank=True)
    bin = models.CharField(max_length=32, blank=True)
    undo_until = models.DateTimeField(null=True)

    actor = models.CharField(max_length=150)
    actor_id = models.BigIntegerField(null=True)
    credential = models.CharField(max_length=255)

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)
    cancelling = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    total = models.BigIntegerField(default=0)
    examined = models.BigIntegerField(default=0)
    changed = models.BigIntegerField(default=0)
    size = models.BigIntegerField(default=0)  # the bytes in its bin, if a quota applies to them
    left = models.JSONField(default=dict)  # how many it had to leave alone, by the reason in words
    created_at = models.DateTimeField(auto_now_add=True)

    # Where to go on from, and who is doing so.
    step = models.BigIntegerField(default=0)
    cursor = models.CharField(max_length=200, null=True, default="")  # null after the last step
    pending = models.JSONField(default=list)  # this step's tickets, written before it is taken
    runner = models.CharField(max_length=32, blank=True)
    heard_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    @property
    def principal(self) -> Principal:
        return Principal(self.actor, self.actor_id, self.credential)

    @property
    def is_running(self) -> bool:
        return self.status in (self.Status.PREPARING, self.Status.RUNNING)


class JobChunk(models.Model):
    """Messages that an import has yet to send in one step."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="chunks")
    step = models.BigIntegerField()
    envelopes = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint("job", "step", name="one_chunk_a_step")]


class Reading(models.Model):
    """A backlog's figures when they were last found changed. Key "" is the whole broker."""

    key = models.CharField(max_length=32, primary_key=True)
    at_ms = models.BigIntegerField()
    depth = models.BigIntegerField(db_index=True)
    oldest_ms = models.BigIntegerField()  # when the oldest ready message came; 0 for none
    sent = models.BigIntegerField()
    acknowledged = models.BigIntegerField()
    in_rate = models.FloatField()
    out_rate = models.FloatField()
    alerting = models.BooleanField(db_index=True)


class Sample(models.Model):
    """A backlog's figures over `step_ms` from `at_ms`. While nothing changes there is no row."""

    key = models.CharField(max_length=32)
    step_ms = models.IntegerField()
    at_ms = models.BigIntegerField()
    peak_depth = models.BigIntegerField(default=0)
    depth = models.BigIntegerField(default=0)  # at the end, as is oldest_ms
    oldest_ms = models.BigIntegerField(default=0)
    sent = models.BigIntegerField(default=0)  # within the step, as is acknowledged
    acknowledged = models.BigIntegerField(default=0)
    measured_ms = models.BigIntegerField(default=0)  # the time over which those two were counted
    # How many messages waited, and were handled, for how long: pairs of a bucket and its count.
    waiting = models.JSONField(default=list)
    handling = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint("key", "step_ms", "at_ms", name="one_sample_a_step")]
        indexes = [models.Index(fields=["step_ms", "at_ms"])]


class Flow(models.Model):
    """A user's traffic, as of the last sample that found any."""

    key = models.CharField(max_length=32, primary_key=True)  # a digest of the next four
    user = models.CharField(max_length=150)
    sends = models.BooleanField()  # or else consumes
    backlog = models.CharField(max_length=40)  # a Backlog's key
    name = models.TextField()  # the bound name that was sent to, if any
    rate = models.FloatField()
    at_ms = models.BigIntegerField(db_index=True)


class Progress(models.Model):
    """What the search for trouble remembers of a backlog. Key "" is the search's own."""

    key = models.CharField(max_length=32, primary_key=True)
    acknowledged = models.BigIntegerField(default=0)
    stalled_ms = models.BigIntegerField(default=0)  # since when none was acknowledged; 0 if empty
    dead = models.BigIntegerField(default=0)
    dead_ms = models.BigIntegerField(default=0)  # when that last rose


class Alert(models.Model):
    """One spell of one trouble."""

    class Kind(models.TextChoices):
        DEPTH = "depth"
        AGE = "age"
        STUCK = "stuck"
        DEAD_LETTERS = "dead_letters"
        SET_ASIDE = "set_aside"
        QUOTA = "quota"
        STORAGE = "storage"
        BRIDGE = "bridge"

    kind = models.CharField(max_length=20, choices=Kind)
    key = models.CharField(
        max_length=64
    )  # a Backlog's, or whatever tells it from others of its kind
    # The physical name that rights, silences and notifiers go by. Empty for a quota or storage.
    destination = models.CharField(max_length=255, blank=True)
    destination_uid = models.CharField(max_length=32, blank=True)
    team_id = models.BigIntegerField(null=True)
    text = models.TextField()  # as of the last look
    fired_at = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        ordering = ["-id"]


class Silence(models.Model):
    """Until it ends, the alerts that it matches are listed and not sent."""

    pattern = models.CharField(max_length=255)
    kind = models.CharField(max_length=20, choices=Alert.Kind, blank=True)
    until = models.DateTimeField()
    reason = models.CharField(max_length=200, blank=True)
    actor = models.CharField(max_length=150)

    class Meta:
        ordering = ["until"]


class Notification(models.Model):
    """One event that one notifier is to be told, and how that has gone."""

    uid = models.CharField(max_length=32, default=new_uid)  # the same in each try
    notifier = models.ForeignKey(Notifier, models.CASCADE, related_name="notifications")
    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="notifications")
    event = models.CharField(max_length=10)  # "firing", "resolved" or "test"
    payload = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(null=True, db_index=True)  # null once sent or given up
    tries = models.IntegerField(default=0)
    error = models.CharField(max_length=300, blank=True)  # of the last try

    class Meta:
        ordering = ["id"]

    @property
    def state(self) -> str:
        return "waiting" if self.due_at else "failed" if self.error else "sent"

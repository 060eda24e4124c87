"""Settings of the servers that tests start. A real password hash would take most of their time."""

import os

from config.settings import *  # noqa: F403
from messaging.store import shard
from tests.faults import tripwire
from tests.support import tiny_spool

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
shard.OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", shard.OUTAGE_SECONDS))
if "SAMPLE_SECONDS" in os.environ:
    CELERY_BEAT_SCHEDULE["sample"]["schedule"] = float(os.environ["SAMPLE_SECONDS"])  # noqa: F405

if tiny_spool.is_wanted():
    SPOOL_POLICY = tiny_spool.POLICY
    TIMELINE["volume_bytes"] = 32 * 1024  # noqa: F405
    tiny_spool.install()
if tripwire.VARIABLE in os.environ:
    tripwire.install()

"""Settings of the test process itself, which must never touch a real data folder."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("WAYPOST_")]:
    del os.environ[_name]
os.environ["WAYPOST_DATA_DIR"] = tempfile.mkdtemp(prefix="waypost-test-")
atexit.register(shutil.rmtree, os.environ["WAYPOST_DATA_DIR"], ignore_errors=True)
# Playwright keeps an event loop running in the main thread, which Django would take for ours.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from config.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

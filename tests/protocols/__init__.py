"""OpenWire, STOMP and JNDI, through the clients that people use."""

import os

# For the programs here that run without pytest, such as the fuzzer.
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.support.settings")

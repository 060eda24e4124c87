"""Waiting on conditions."""

import time


def wait_until(condition, timeout=30, message=None, interval=0.02):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            detail = message() if callable(message) else message
            raise AssertionError(f"Not true within {timeout} s: {detail or condition}")
        time.sleep(interval)
    return result

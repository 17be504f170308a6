"""What the tests share: a project to drive, stand-in GPUs, and waiting for conditions."""

import time


def wait_for(condition, what=None, timeout=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.05)
    return value

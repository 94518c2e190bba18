"""Files for a cache to evict."""

import os
import time


def filled(path, size):
    """Sparse, so it takes no room."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, size)
    return path


def age(path, *, days):
    os.utime(path, (time.time() - days * 24 * 3600,) * 2)
    return path

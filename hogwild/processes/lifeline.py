"""End a process when its parent ends, however that happens."""

import fcntl
import os
import signal
import sys
import threading
from multiprocessing import connection


def die_when_cut(lifeline: int) -> None:
    """`lifeline` reads from an empty pipe, whose other end the parent holds open."""

    def exit_when_cut(timeout: float | None) -> None:
        if connection.wait([lifeline], timeout):
            os._exit(1)

    if sys.platform == "linux":
        # The kernel kills us when the parent's end closes, even if we are frozen or deep in C code.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
        exit_when_cut(0)
    else:
        threading.Thread(target=exit_when_cut, args=(None,), daemon=True).start()

"""Imported only by the fork server, so that every child starts with the heavy modules, shared."""

import gc
import importlib
import os
import resource
import signal
import sys
import traceback
from contextlib import suppress

from hogwild.processes.reaper import die_when_cut
from hogwild.processes.signals import STOP_SIGNALS

OPEN_FILES = 8192  # one for each child, however many a later run asks for
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _obey_only_the_parent() -> None:
    for number in STOP_SIGNALS:  # these often go to the whole process group
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    # The server, our caller, looks at this pipe only after its imports, and never while frozen.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if sys.platform == "linux" and "alive_r" in frame.f_locals:
            die_when_cut(frame.f_locals["alive_r"])


def _allow_many_children() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))


def _share_what_is_loaded() -> None:
    _kernels.load()
    gc.freeze()  # or each child's first collection would write to, and so copy, every page


_obey_only_the_parent()
_allow_many_children()
os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))
if os.environ.get("PYTHONSAFEPATH") == "hogwild":  # it was for this process, not an environment's own
    del os.environ["PYTHONSAFEPATH"]
importlib.import_module("setproctitle").setproctitle("hogwild: fork server")
gc.disable()
importlib.import_module("hogwild.training")
_kernels = importlib.import_module("hogwild_envs.jit").KernelSharing()
os.register_at_fork(before=_share_what_is_loaded, after_in_child=gc.enable)

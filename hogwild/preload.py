"""Imported only by the fork server, so that every child starts with the heavy modules, shared."""

import gc
import importlib
import os
import resource
import signal
from contextlib import suppress

from hogwild.engine.signals import STOP_SIGNALS

OPEN_FILES = 8192  # one for each child, however many a later run asks for

# These often go to the whole process group. The parent alone decides what follows.
for _signal in STOP_SIGNALS:
    signal.signal(_signal, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
for _variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
    os.environ[_variable] = "1"
_soft, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
with suppress(ValueError, OSError):
    _allowed = OPEN_FILES if _hard == resource.RLIM_INFINITY else min(OPEN_FILES, _hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(_soft, _allowed), _hard))

importlib.import_module("setproctitle").setproctitle("hogwild: fork server")
gc.disable()
importlib.import_module("hogwild.training")


def _share_what_is_loaded() -> None:
    from hogwild_envs.jit import load_cached_kernels

    load_cached_kernels()
    gc.freeze()  # or each child's first collection would write to, and so copy, every page


os.register_at_fork(before=_share_what_is_loaded, after_in_child=gc.enable)

"""Imported only by the fork server, so that every child starts with the heavy modules, shared."""

import gc
import importlib
import os
import signal

# These often go to the whole process group. The parent alone decides what follows.
for _signal in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
    signal.signal(_signal, signal.SIG_IGN)
for _variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
    os.environ[_variable] = "1"

importlib.import_module("setproctitle").setproctitle("hogwild: fork server")
gc.disable()
importlib.import_module("hogwild.training")


def _share_what_is_loaded() -> None:
    from hogwild_envs.jit import load_cached_kernels

    load_cached_kernels()
    gc.freeze()  # or each child's first collection would write to, and so copy, every page


os.register_at_fork(before=_share_what_is_loaded, after_in_child=gc.enable)

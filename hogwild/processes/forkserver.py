"""Start children from a fork server that has imported torch and loaded the kernels.

A plain fork hangs once thread pools have started, and spawning imports torch again for each child. The
fork server of `multiprocessing` runs the user's script again in each child, is shared with whatever else
the program starts, and blocks its caller until it answers; this one does none of that.

A request is one message on a socket pair: a pickled function, with open file descriptors attached. The
first is a pipe on which the server answers with the child's id, and later with its exit status. The second
is a pipe that the parent holds open for as long as the child may live. The rest are for the function.
"""

import atexit
import gc
import importlib
import os
import pickle
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

import psutil
import setproctitle

from hogwild.processes.reaper import die_with_parent, kill_marked, new_mark, set_mark
from hogwild.processes.signals import STOP_SIGNALS

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
OPEN_FILES = 8192  # the server holds one for each child, however many a later run asks for
MAX_REQUEST_BYTES, MAX_DESCRIPTORS = 1 << 16, 253  # Linux attaches no more to one message
COMPILING_SECONDS = 1.0  # a parent that is later than this with its first request is probably compiling
LOST = 255  # the exit status of a child whose fork server has died, whether or not the child has
_ANSWER = struct.Struct("q")


class ForkedProcess:
    """Runs `function(descriptors)` in a child, which gets copies of those. Starting it does not wait.

    The child ends with `close` or with this process at the latest, and so does all that it has started.
    """

    def __init__(self, function: Callable[[list[int]], None], descriptors: Sequence[int]) -> None:
        self._mark = new_mark()
        self._pid: int | None = None
        self._handle: psutil.Process | None = None
        self._exit_status: int | None = None
        with ExitStack() as theirs, ExitStack() as ours:
            self._answers, answers = os.pipe()
            ours.callback(os.close, self._answers)
            theirs.callback(os.close, answers)
            lifeline, held = os.pipe()
            ours.callback(os.close, held)
            theirs.callback(os.close, lifeline)
            _server.request(pickle.dumps((function, self._mark)), [answers, lifeline, *descriptors])
            self._pipes = ours.pop_all()

    @property
    def pid(self) -> int | None:
        """None until the server has forked it."""
        self._read_answers()
        return self._pid

    @property
    def handle(self) -> psutil.Process | None:
        """Unlike an id, it cannot come to mean another process."""
        self._read_answers()
        return self._handle

    @property
    def exit_status(self) -> int | None:
        """None while it runs, and minus the signal's number if one killed it."""
        self._read_answers()
        return self._exit_status

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self.exit_status is None and (left := deadline - time.monotonic()) > 0:
            _readable([self._answers], left)
        return self._exit_status

    def kill(self) -> None:
        """With any processes of its own, such as a simulator's."""
        if (handle := self.handle) and self.exit_status in (None, LOST):
            family = [handle]
            with suppress(psutil.Error):
                family += handle.children(recursive=True)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()

    def close(self) -> None:
        """Kill it, and return once all that it has started is dead too."""
        self.kill()
        if self.pid:
            self.wait(2)  # if it is stuck in the kernel, it ends when it comes out
        self._pipes.close()
        kill_marked(self._mark)

    def _read_answers(self) -> None:
        while self._exit_status is None and _readable([self._answers], 0):
            if not (answer := os.read(self._answers, _ANSWER.size)):
                self._exit_status = LOST
            elif self._pid is None:
                (self._pid,) = _ANSWER.unpack(answer)
                with suppress(psutil.Error):
                    self._handle = psutil.Process(self._pid)
            else:
                (self._exit_status,) = _ANSWER.unpack(answer)


class _Server:
    """The parent's end of the fork server. One serves all of a program's runs, from any thread."""

    def __init__(self) -> None:
        self.process: subprocess.Popen | None = None
        self._lock = threading.RLock()

    def start(self) -> None:
        with self._lock:
            if self.process is None or self.process.poll() is not None:
                self.disconnect()
                self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    self.process = _launch(theirs)

    def request(self, message: bytes, descriptors: list[int]) -> None:
        with self._lock:
            start_server()
            socket.send_fds(self._requests, [message], descriptors)

    def kill(self) -> None:
        with self._lock:
            if self.process:
                self.process.kill()
                self.process.wait()
            self.disconnect()

    def disconnect(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
            self._requests.close()
        self.process = None


def start_server() -> None:
    """Returns at once; the server does its imports while the caller gets on with its own."""
    try:
        tempfile.gettempdir()  # the server keeps a list of kernels there
        _server.start()
    except OSError as error:
        from hogwild_envs.errors import InputError  # here, as its package takes a while to import

        raise InputError(
            f"The fork server cannot start: {error}. Set TMPDIR to a folder that you can write to, or "
            "use --num-processes 0."
        ) from None


def server_pid() -> int | None:
    return _server.process.pid if _server.process else None


@atexit.register
def kill_server() -> None:
    """The next child to be started gets a new one."""
    _server.kill()


def _forget_server() -> None:
    """A fork of this process can neither wait for our server nor end it, and must not keep it alive."""
    global _server
    _server.disconnect()
    _server = _Server()


_server = _Server()
os.register_at_fork(after_in_child=_forget_server)


def _launch(requests: socket.socket) -> subprocess.Popen:
    options = [
        "-P",  # or Python would look for modules in the current folder, which may be someone else's run
        f"-Xutf8={sys.flags.utf8_mode}",
        *["-O"] * sys.flags.optimize,
        *["-B"] * sys.dont_write_bytecode,
        *["-s"] * sys.flags.no_user_site,
        *(f"-W{option}" for option in sys.warnoptions),
    ]
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **dict.fromkeys(THREAD_COUNTS, "1")}
    # The server inherits this block, so a Ctrl-C cannot hit it before it has chosen to ignore that.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return subprocess.Popen(
            [sys.executable, *options, "-c", f"from {__name__} import serve; serve({requests.fileno()})"],
            stdin=subprocess.PIPE,
            pass_fds=[requests.fileno()],
            env=os.environ | variables,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def serve(descriptor: int) -> None:
    """The server's main function. Its standard input is a pipe that closes when the parent ends."""
    lifeline = os.dup(0)
    die_with_parent(lifeline)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    for number in STOP_SIGNALS:  # these often go to the whole process group, and are the parent's to handle
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    setproctitle.setproctitle("hogwild: fork server")
    _allow_many_children()
    gc.disable()
    importlib.import_module("hogwild.preload")
    _fork_on_request(socket.socket(fileno=descriptor), lifeline)


def _allow_many_children() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))


def _fork_on_request(requests: socket.socket, lifeline: int) -> None:
    from hogwild_envs.jit import KernelSharing  # here, as the parent starts us before it imports numba

    kernels = KernelSharing()
    if not _readable([requests.fileno()], COMPILING_SECONDS):
        kernels.prepare_to_compile()
    answers: dict[int, int] = {}  # each living child's pipe, by its id
    exits, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake_up)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # only a signal with a handler writes to that pipe
    while True:
        ready = _readable([requests.fileno(), exits], None)
        if exits in ready:
            os.read(exits, 1 << 16)
            _report_exits(answers)
        if requests.fileno() in ready:
            message, descriptors, *_ = socket.recv_fds(requests, MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
            if not message:
                return
            pipe, *for_child = descriptors
            kernels.load()
            gc.freeze()  # or each child's first collection would write to, and so copy, every page
            if (pid := os.fork()) == 0:
                servers_own = [requests.detach(), lifeline, exits, wake_up, pipe, *answers.values()]
                _run_forked(message, for_child, servers_own)
            answers[pid] = pipe
            _answer(pipe, pid)
            for descriptor in for_child:
                os.close(descriptor)


def _report_exits(answers: dict[int, int]) -> None:
    while answers and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        pid, status = ended
        if (pipe := answers.pop(pid, None)) is not None:
            _answer(pipe, os.waitstatus_to_exitcode(status))
            os.close(pipe)


def _answer(pipe: int, number: int) -> None:
    with suppress(BrokenPipeError):  # the parent has already given that child up
        os.write(pipe, _ANSWER.pack(number))


def _run_forked(message: bytes, descriptors: list[int], servers_own: list[int]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.enable()
        for descriptor in servers_own:
            os.close(descriptor)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        lifeline, *for_function = descriptors
        die_with_parent(lifeline)
        function, mark = pickle.loads(message)
        set_mark(mark)
        function(for_function)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # never back into the server's loop


def _readable(descriptors: list[int], seconds: float | None) -> list[int]:
    poller = select.poll()  # `select.select` fails on a descriptor above 1023
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(seconds and 1000 * seconds)]

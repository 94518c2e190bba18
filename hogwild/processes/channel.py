"""Messages between the parent and one child.

Neither sending nor receiving blocks, so a child that is frozen halfway through a message cannot
stall the parent, as it would through a `multiprocessing` pipe.
"""

import pickle
import selectors
import socket
import struct
from typing import Any

import cloudpickle

from hogwild_envs.errors import InputError

_LENGTH = struct.Struct("Q")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._inbox, self._outbox = bytearray(), bytearray()
        self.closed = False  # by the other end

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def sending(self) -> bool:
        return bool(self._outbox)

    def send(self, message: Any) -> None:
        content = pickled(message)
        self._outbox += _LENGTH.pack(len(content)) + content
        self.flush()

    def flush(self) -> None:
        try:
            while self._outbox:
                del self._outbox[: self._socket.send(self._outbox)]
        except BlockingIOError:
            pass
        except OSError:
            self._outbox.clear()

    def receive(self) -> list[Any]:
        """Every whole message that has arrived."""
        try:
            while chunk := self._socket.recv(1 << 16):
                self._inbox += chunk
            self.closed = True
        except BlockingIOError:
            pass
        except OSError:
            self.closed = True
        messages = []
        while len(self._inbox) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._inbox)[0]
            if len(self._inbox) < end:
                break
            content = self._inbox[_LENGTH.size : end]
            del self._inbox[:end]
            messages.append(pickle.loads(content))
        return messages

    def close(self) -> None:
        self._socket.close()


def pickled(message: Any) -> bytes:
    """Classes from a notebook or a script travel by value."""
    try:
        return cloudpickle.dumps(message)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The environment or the model cannot be sent to another process: {error}. Create that object "
            "inside its constructor, or use --num-processes 0."
        ) from None


def wait(channels: list[Channel], timeout: float | None) -> list[Channel]:
    """Send what is pending, and return the channels that have news within `timeout` seconds."""
    with selectors.PollSelector() as selector:
        for channel in channels:
            writing = selectors.EVENT_WRITE if channel.sending else 0
            selector.register(channel, selectors.EVENT_READ | writing, channel)
        ready = [key.data for key, _ in selector.select(timeout)]
    for channel in ready:
        channel.flush()
    return ready

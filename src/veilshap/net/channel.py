"""Messages to and from one peer, in frames whose size the receiver knows beforehand."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from veilshap.errors import CheatingDetected
from veilshap.net.faults import Cause, Notice

HEADER_BYTES = 8
# Up to here, copying a message behind its header is cheaper than a second write.
_JOIN_BYTES = 1 << 16

Message = TypeVar("Message", bytes, NDArray[Any])


class Stream(Protocol):
    """Bytes in order. `Wire` documents the methods."""

    def set_timeout(self, seconds: float) -> None: ...
    def write(self, data: memoryview) -> None: ...
    def read_into(self, buffer: memoryview) -> int: ...
    def finish(self) -> None: ...
    def close(self, linger: float = 0) -> None: ...


@dataclass
class Traffic:
    """One party's counts over all its channels."""

    bytes_sent: int = 0
    rounds: int = 0
    in_round: bool = False


class Channel:
    """The link from party `me` to party `number`."""

    def __init__(
        self, stream: Stream, names: Sequence[str], me: int, number: int, traffic: Traffic
    ) -> None:
        self.peer = names[number]
        self.stream = stream
        self._names = names
        self._me = me
        self._number = number
        self._traffic = traffic
        self._header = memoryview(bytearray(HEADER_BYTES))
        self._sending = False
        self._receiving = False

    def send(self, data: bytes | NDArray[Any]) -> None:
        """Send one frame without waiting. The caller must not change `data` afterwards."""
        body = _bytes_of(np.ascontiguousarray(data)) if isinstance(data, np.ndarray) else data
        header = len(body).to_bytes(HEADER_BYTES, "little")
        self._sending = True
        if len(body) <= _JOIN_BYTES:
            self.stream.write(memoryview(header + body))
        else:
            self.stream.write(memoryview(header))
            self.stream.write(memoryview(body))
        self._sending = False
        self._traffic.bytes_sent += HEADER_BYTES + len(body)
        self._traffic.in_round = False

    def receive(self, size: int) -> bytes:
        """The next frame, which must have exactly this size."""
        return self._receive_bytes(size, size)

    def receive_at_most(self, limit: int) -> bytes:
        """The next frame, for the public announcements whose size is only bounded."""
        return self._receive_bytes(0, limit)

    def receive_array(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.uint64
    ) -> NDArray[Any]:
        """The next frame, which must fill exactly this array."""
        array = np.empty(shape, dtype)
        self._read_header(array.nbytes, array.nbytes)
        self._read_body(_bytes_of(array))
        return array

    def exchange(self, data: Message) -> Message:
        """Send a frame, then receive one like it."""
        self.send(data)
        if isinstance(data, np.ndarray):
            return self.receive_array(data.shape, data.dtype)
        return self.receive(len(data))

    def send_notice(self, notice: Notice) -> None:
        """Say why we stop, unless we were interrupted inside a frame."""
        if not self._sending:
            with suppress(OSError):
                self.stream.write(memoryview(notice.encode()))

    def await_notice(self, seconds: float) -> Notice | None:
        """The peer's notice, if that is the next thing it sends."""
        if self._receiving:
            return None
        self.stream.set_timeout(seconds)
        try:
            self._fill(self._header)
        except OSError:
            return None
        return Notice.decode(bytes(self._header), len(self._names))

    def _receive_bytes(self, least: int, most: int) -> bytes:
        body = bytearray(self._read_header(least, most))
        self._read_body(memoryview(body))
        return bytes(body)

    def _read_header(self, least: int, most: int) -> int:
        if not self._traffic.in_round:
            self._traffic.in_round = True
            self._traffic.rounds += 1
        self._read(self._header)
        size = int.from_bytes(self._header, "little")
        if least <= size <= most:
            return size
        if notice := Notice.decode(bytes(self._header), len(self._names)):
            raise notice.error(self._names, teller=self._number)
        raise CheatingDetected("message size", self.peer)

    def _read_body(self, buffer: memoryview) -> None:
        self._receiving = True
        self._read(buffer)
        self._receiving = False

    def _read(self, buffer: memoryview) -> None:
        try:
            self._fill(buffer)
        except ssl.SSLError:
            raise CheatingDetected("TLS record", self.peer) from None
        except OSError as error:
            cause = Cause.STALLED if isinstance(error, TimeoutError) else Cause.CLOSED
            raise Notice(cause, self._number, self._me).error(self._names) from None

    def _fill(self, buffer: memoryview) -> None:
        while buffer:
            buffer = buffer[self.stream.read_into(buffer) :]


def _bytes_of(contiguous: NDArray[Any]) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data

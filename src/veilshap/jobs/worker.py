"""One party's process in a rehearsal.

It talks to the process that started it over a private socket pair. Nothing from a peer goes there
unvalidated, and nothing from a peer is unpickled.
"""

import os
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from veilshap.errors import VeilshapError
from veilshap.jobs import tasks
from veilshap.jobs.process import keep_freed_memory


def main(parent: Connection) -> None:
    keep_freed_memory()
    seat, inputs, port = parent.recv()
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    listener = None if port is None else socket.socket(fileno=port)
    try:
        parent.send(tasks.run(seat, inputs, listener, lambda *step: parent.send(step)))
    except VeilshapError as error:
        parent.send(error)
    except MemoryError:
        parent.send(VeilshapError(f"{seat.name} ran out of memory"))


def _exit_with(parent: Connection) -> None:
    """The parent says nothing more, so the socket wakes us only when it is gone."""
    parent.poll(None)
    os._exit(1)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main(Connection(int(sys.argv[1])))

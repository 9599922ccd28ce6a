"""The ways a run can fail, each with its exit status."""


class VeilshapError(Exception):
    """A failure whose message is one line, fit to show to the user."""

    exit_status = 1


class InputError(VeilshapError, ValueError):
    """A file, a value or an option cannot be used."""

    exit_status = 2


class PeerLost(VeilshapError):
    """A peer closed its connection, stalled or could not be reached."""

    exit_status = 3


class CheatingDetected(VeilshapError):
    """A security check failed. The run is over, and its keys are never used again."""

    exit_status = 4

    def __init__(self, check: str, peer: str) -> None:
        super().__init__(check, peer)
        self.check = check
        self.peer = peer

    def __str__(self) -> str:
        return f'the security check "{self.check}" failed: {self.peer} did not follow the protocol'

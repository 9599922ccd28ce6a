"""Openings and zero tests, checked by hashes (Furukawa, Lindell, Nof and Weinstein 2017).

Departure: each comparison goes both ways. An honest party thus sees any failure for itself, and
never has to wait to hear of the other's.
"""

from veilshap.crypto import checks
from veilshap.crypto.hashing import DIGEST_BYTES, Transcript
from veilshap.engines.lanes import Words
from veilshap.engines.three_party.ring import Ring

INPUT_VIEWS = "same inputs for both holders"
OPENING_VIEWS = "same openings for all"


class Views:
    """Hashes of all that the three parties should have seen alike."""

    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._inputs = Transcript("view of inputs")
        self._openings = Transcript("view of openings")
        self._compared = True

    def add_input(self, masked: Words) -> None:
        self._inputs.add(masked)
        self._compared = False

    def open(self, own: Words, next_: Words) -> Words:
        """Open masked words to all. A cheater can shift one party's result, until `compare`."""
        opened = self._ring.pass_back(next_)
        opened ^= own
        opened ^= next_
        self._openings.add(opened)
        self._compared = False
        return opened

    def compare(self) -> None:
        """The paper's compareview. Once it passes, both honest parties hold the true openings."""
        if self._compared:
            return
        ring = self._ring
        ours = {INPUT_VIEWS: self._inputs.digest(), OPENING_VIEWS: self._openings.digest()}
        neighbours = ring.previous, ring.next
        for channel in neighbours:
            channel.send(b"".join(ours.values()))
        views = [channel.receive(len(ours) * DIGEST_BYTES) for channel in neighbours]
        for index, (check, digest) in enumerate(ours.items()):
            for view in views:
                theirs = view[index * DIGEST_BYTES : (index + 1) * DIGEST_BYTES]
                checks.require_equal(check, digest, theirs, ring.peers)
        self._compared = True


class ZeroTest:
    """Secret words are zero when each party's two planes add up to the plane that it lacks."""

    def __init__(self, ring: Ring, views: Views) -> None:
        self._ring, self._views = ring, views
        self._sums, self._nexts = Transcript("zero test"), Transcript("zero test")

    def add(self, own: Words, next_: Words) -> None:
        self._sums.add(own ^ next_)
        self._nexts.add(next_)

    def require(self, check: str) -> None:
        """Views come first: after a false input or opening, these hashes depend on secrets."""
        self._views.compare()
        ring, sums, nexts = self._ring, self._sums.digest(), self._nexts.digest()
        ring.next.send(sums)
        ring.previous.send(nexts)
        theirs = ring.previous.receive(DIGEST_BYTES) + ring.next.receive(DIGEST_BYTES)
        checks.require_equal(check, nexts + sums, theirs, ring.peers)

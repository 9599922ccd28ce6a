"""Runs one test body on every engine."""

from support.parties import run_parties

from veilshap.engines import ClearEngine, protocol

SETTINGS = ["clear", "2-passive", "2-active", "3-passive", "3-active"]


def run_on(setting, body):
    """Call `body(engine, mine)` at every party, and return the results by party.

    `mine(owner, value)` is the value at its owner and None elsewhere. The clear engine plays all
    the parties at once, so its one result stands at index 0 and at index 1.
    """
    if setting == "clear":
        return [body(ClearEngine(), lambda owner, value: value)] * 2
    parties, security = setting.split("-")

    def party(network):
        engine = protocol(int(parties), security)(network)
        return body(engine, lambda owner, value: value if owner == network.me else None)

    results = run_parties(*[party] * int(parties))
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results

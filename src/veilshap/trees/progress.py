"""How long work reports on itself."""

from collections.abc import Callable

#: Called with a step's name, the work done and the work in all. These are public sizes.
Progress = Callable[[str, int, int], None]


def silent(step: str, done: int, total: int) -> None:
    """Report nothing."""

"""A stored model's folder: a party's own share or, after a rehearsal, everyone's."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from veilshap.errors import InputError
from veilshap.files import check_writable, replacing
from veilshap.stored.format import SUFFIX, Share, read_share, share_path

TREE_FILE = "revealed-tree.txt"


def is_stored(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and (
        os.path.isdir(model) or Path(model).suffix == SUFFIX
    )


def own_share(place: Path, holder: str) -> Share:
    """From the folder, or from the file itself."""
    path = share_path(place, holder) if place.is_dir() else place
    share = read_share(path)
    if share.holder != holder:
        raise InputError(f"{path} is {share.holder}'s share, not {holder}'s.")
    return share


def any_share(place: Path) -> Share:
    for path in sorted(place.glob(f"*{SUFFIX}")) if place.is_dir() else [place]:
        return read_share(path)
    raise InputError(f"{place} holds no model from `veilshap train` or `veilshap enrol`.")


def all_shares(place: Path) -> tuple[Share, ...]:
    first, folder = any_share(place), place if place.is_dir() else place.parent
    for holder in first.header.holders:
        if not share_path(folder, holder).exists():
            raise InputError(
                f"{folder} lacks {holder}'s share. A rehearsal needs all of them: where the "
                "parties hold their own, use `veilshap run`."
            )
    shares = tuple(own_share(folder, holder) for holder in first.header.holders)
    for share in shares:
        if share.header_text != first.header_text:
            raise InputError(
                f"{folder}: {first.holder} and {share.holder} have shares of different models."
            )
    return shares


@dataclass(frozen=True)
class Destination:
    """Where new shares go: `holder`'s alone, or with None all of a model's."""

    folder: Path
    overwrite: bool
    holder: str | None = None

    def _earlier(self) -> list[Path]:
        """The shares that are there, and the readable tree that goes with them."""
        shares = sorted(self.folder.glob(f"{self.holder or '*'}{SUFFIX}"))
        return shares and [*shares, *self.folder.glob(TREE_FILE)]

    def check(self) -> None:
        """Refuse now what could not be written after a long run."""
        if self.folder.is_dir():
            check_writable(share_path(self.folder, self.holder or "new"))
        elif os.path.lexists(self.folder):
            raise InputError(f"{self.folder} is a file, and a model needs a folder.")
        else:
            check_writable(self.folder)
        if not self.overwrite and (earlier := self._earlier()):
            raise InputError(
                f"{earlier[0]} exists already. Choose another folder, or replace that model with "
                "--overwrite."
            )

    def save(self, shares: Sequence[Share], tree: str | None = None) -> None:
        """No file takes its place until all have been written."""
        self.check()
        files = {share_path(self.folder, share.holder): share.encoded() for share in shares}
        if tree:
            files[self.folder / TREE_FILE] = f"{tree}\n".encode()
        stale = set(self._earlier()) - set(files)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as drafts:
            for path, content in files.items():
                drafts.enter_context(replacing(path, private=True)).write_bytes(content)
        for path in stale:
            path.unlink(missing_ok=True)

"""Job files: TOML that people write and edit by hand."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from veilshap.errors import InputError
from veilshap.files import read_bytes
from veilshap.jobs.job import (
    FORMAT_VERSION,
    Contact,
    EnrolJob,
    ExplainJob,
    Job,
    PredictJob,
    party_name,
)
from veilshap.jobs.training_job import TrainJob
from veilshap.net.identity import holder

_MOST_BYTES = 1 << 24

# Each task also has a module of its name in `veilshap.jobs.tasks`.
KINDS: Mapping[str, type[Job]] = {
    "explain": ExplainJob,
    "predict": PredictJob,
    "train": TrainJob,
    "enrol": EnrolJob,
}

_COMMENTS = {
    "version": "The version of this file's format.",
    "task": '"explain", "predict", "train" or "enrol".',
    "security": '"active" catches a party that cheats. "passive" is faster, and trusts all not to.',
    "model": "Who gives the model, or a share of a stored one.",
    "fingerprint": "The stored model to use. No other is accepted.",
    "by_position": "The model has no feature names, so later jobs may give it theirs.",
    "data": "Who gives the rows.",
    "id": "The column that matches the rows. The parties hold different columns of them.",
    "target": "The column to predict.",
    "classes": "All the labels that the target has at any party.",
    "regression": "The target is a quantity.",
    "max_depth": "The most splits from the root to a leaf.",
    "min_samples_leaf": "The fewest training rows in a leaf. Small leaves give their rows away.",
    "reveal_to": "Who gets to read the tree. It shows much about the training rows.",
    "leaf_support": "Also give the share of the training rows that are in each row's leaf.",
    "background": "Whose rows SHAP compares with. Whoever picks them can bend the explanation.",
    "path_dependent": "Use the counts in the model as the background. Its owner controls those.",
    "reference": "Whose rows the background is tested against. Recipients learn the statistics.",
    "method": '"exact", "equation" (the same values, slowly) or "monte-carlo" (an estimate).',
    "samples": "How many orders of the features to sample, each with its reverse.",
    "importance": "Give only each feature's mean |SHAP|, and no single row's values.",
    "recipients": "Who gets the result. Attributions say much about both the model and the rows.",
    "max_rows": "The most rows in one run. Many results let a recipient rebuild the model.",
    "features": "The model's features. If its file has no names, in the order of training.",
    "refuse_unseen": "A table may hold no category but those listed below.",
}


def read_text(path: Path) -> str:
    """A job file, certificate or key."""
    try:
        return read_bytes(path, limit=_MOST_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_job(path: Path) -> Job:
    text = read_text(path)
    try:
        fields = _plain_keys(tomllib.loads(text))
        if isinstance(parties := fields.get("parties"), dict):
            _refuse_repeats(name.strip().lower() for name in parties)
            fields["parties"] = {
                name: _contact(contact, path.parent) for name, contact in parties.items()
            }
        return build_job(fields)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = 'straight quotes ("), not curly ones' if set(text) & set("“”") else "quotes"
        raise InputError(f"{path} is not valid TOML: {error}. Text needs {hint}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def build_job(fields: Mapping[str, Any]) -> Job:
    """Validate a job's fields, naming the first that is wrong."""
    version = fields.get("version")
    if version is None:
        raise InputError(f'"version" is missing: start with the line version = {FORMAT_VERSION}')
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"this release reads job files of version {FORMAT_VERSION}, not {version!r}"
        )
    task = str(fields.get("task")).strip().lower()
    if task not in KINDS:
        raise InputError(f'"task" must be one of {", ".join(KINDS)}')
    try:
        return KINDS[task].model_validate({**fields, "task": task})
    except ValidationError as error:
        raise InputError(_first_fault(error, task)) from None


def contacts(certificates: Iterable[Path], addresses: Iterable[str]) -> dict[str, dict[str, str]]:
    """The `parties` field, from certificates, which bear their holders' names, and NAME=ADDRESS."""
    parties: dict[str, dict[str, str]] = {}
    for path in certificates:
        text = read_text(path)
        try:
            name = party_name(holder(text))
        except ValueError:
            raise InputError(f"{path} is not a certificate from `veilshap identity`") from None
        if name in parties:
            raise InputError(f"two of the certificates are for {name}")
        parties[name] = {"certificate": text}
    for entry in addresses:
        name, _, address = entry.lower().partition("=")
        if name not in parties:
            raise InputError(
                f"write the address {entry} as NAME=HOST:PORT, where NAME is {' or '.join(parties)}"
            )
        parties[name]["address"] = address
    return parties


def render_job(job: Job) -> str:
    """The job as a commented file that holds its certificates, so that it travels alone."""
    lines = ["# A veilshap job. Every party runs its own copy, and the copies must agree."]
    values = job.model_dump(mode="json")
    if len(owners := job.givers().get("model", ())) == 1:
        values["model"] = owners[0]
    for field, comment in _COMMENTS.items():
        if values.get(field):
            lines += ["", f"# {comment}", f"{field} = {_toml(values[field])}"]
    if job.categories:
        lines += ["", "# The labels of each feature that is a category.", "[categories]"]
        lines += [f"{_toml(name)} = {_toml(labels)}" for name, labels in job.categories.items()]
    lines += ["", "# A party with an address accepts connections there. One party may have none."]
    for member in job.members():
        lines += ["", f"[parties.{_toml(member.name)}]"]
        if member.address:
            lines.append(f"address = {_toml(str(member.address))}")
        lines.append(f'certificate = """\n{member.certificate}"""')
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """JSON spells strings, integers, Booleans and lists of them as TOML does, except for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    keys = [key.strip().lower().replace("-", "_").replace(" ", "_") for key in table]
    _refuse_repeats(keys)
    return dict(zip(keys, table.values(), strict=True))


def _refuse_repeats(keys: Iterable[str]) -> None:
    seen = set()
    for key in keys:
        if key in seen:
            raise InputError(f"{key!r} is given twice")
        seen.add(key)


def _contact(fields: Any, folder: Path) -> Any:
    """A certificate stands in the file, or in a file of its own that is named from there."""
    if not isinstance(fields, dict):
        return fields
    fields = _plain_keys(fields)
    certificate = fields.get("certificate")
    if isinstance(certificate, str) and certificate.isprintable() and "-----" not in certificate:
        fields["certificate"] = read_text(folder / certificate)
    return fields


def _first_fault(error: ValidationError, task: str) -> str:
    # A misspelt field is also a missing one, and the spelling is the better clue.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [part for part in fault["loc"] if isinstance(part, str) and part != "[key]"]
    field = _toml(".".join(path))
    match fault["type"]:
        case "missing":
            return f"{field} is missing"
        case "extra_forbidden" if len(path) > 1 and path[-1] in KINDS[task].model_fields:
            return f'"{path[-1]}" must stand above the first [parties...] line'
        case "extra_forbidden":
            known = (Contact if len(path) > 1 else KINDS[task]).model_fields
            closest = difflib.get_close_matches(path[-1], known, n=1)
            hint = f' Closest: "{closest[0]}".' if closest else ""
            return f"a job to {task} has no field {field}.{hint}"
        case "dict_type" | "model_type" if path[0] == "parties":
            return f"{field}: give each party a section of its own, headed [parties.NAME]"
        case "tuple_type":
            return f'{field} must be a list, such as ["a", "b"]'
        case "too_short":
            return f"{field} is empty"
    message = fault["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if path else message

"""A job: all that the parties agree to before they connect. Nothing in it is secret."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from veilshap.errors import InputError
from veilshap.models.schema import Label, Schema
from veilshap.net import identity
from veilshap.net.agreement import digest
from veilshap.net.meeting import Address, Member
from veilshap.trees.methods import Method, check_method

FORMAT_VERSION = 1
MOST_ROWS = 5_000_000


def party_name(text: str) -> str:
    """Names end up in file names and messages, so they are plain, and their case does not count."""
    name = text.strip().lower()
    if not re.fullmatch(r"[^\W_][\w-]{0,31}", name):
        raise InputError(f"{text!r} is no party name: use up to 32 letters, digits, - and _")
    return name


def parse_address(text: str) -> Address:
    try:
        parts = urlsplit("//" + text.strip())
        if parts.hostname and parts.port and not parts.path:
            parts.hostname.encode("idna")
            return Address(parts.hostname, parts.port)
    except ValueError:
        pass
    raise InputError(f"{text!r} is no address: write HOST:PORT, such as veil.example.org:7441")


def _certificate(text: str) -> str:
    try:
        return identity.canonical(text)
    except ValueError:
        raise InputError("this is no certificate: use the one from `veilshap identity`") from None


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value, count in Counter(values).items():
        if count > 1:
            raise InputError(f'"{value}" is listed twice')
    return values


Name = Annotated[str, AfterValidator(party_name)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(_listed),
    AfterValidator(lambda names: distinct(tuple(sorted(names)))),
]
# Through text, so that true is no number.
Whole = Annotated[int, BeforeValidator(lambda count: str(count))]
Security = Literal["active", "passive"]


def column_terms(schema: Schema) -> dict[str, Any]:
    """The job's fields that describe this model's columns."""
    pairs = zip(schema.features, schema.categories, strict=True)
    categories = {name: labels for name, labels in pairs if labels is not None}
    return {
        "features": schema.features,
        "categories": categories,
        "refuse_unseen": schema.refuses_unseen and bool(categories),
    }


class Terms(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Contact(Terms):
    certificate: Annotated[str, AfterValidator(_certificate)]
    address: Address | None = None

    @field_validator("address", mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        return value if isinstance(value, Address | None) else parse_address(str(value))


class Job(Terms):
    """What every task has. Parties are numbered in the order of their names."""

    version: int
    task: str
    security: Annotated[Security, BeforeValidator(_lower)] = "active"
    features: Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(distinct)]
    categories: dict[str, tuple[Label, ...]] = {}
    refuse_unseen: bool = False
    parties: dict[Name, Contact]

    def givers(self) -> Mapping[str, tuple[str, ...]]:
        """For each input of the task, the parties that give it."""
        raise NotImplementedError

    def roles(self) -> Mapping[str, tuple[str, ...]]:
        """Every field that names parties."""
        return self.givers()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(self.parties))

    def number(self, name: str) -> int:
        if name not in self.parties:
            raise InputError(f'the job has no party "{name}", only {", ".join(self.names)}')
        return self.names.index(name)

    def members(self) -> list[Member]:
        contacts = sorted(self.parties.items())
        return [Member(name, contact.certificate, contact.address) for name, contact in contacts]

    def columns(self) -> Schema:
        """All that decides whether a table is accepted, so that its owner can check it alone.

        If a peer could announce this, whether an owner withdrew would answer a question of the
        peer's choice about the owner's values.
        """
        return Schema(
            features=self.features,
            categories=tuple(map(self.categories.get, self.features)),
            refuses_unseen=self.refuse_unseen,
            outputs=("",),
        )

    def disagreement(self, schema: Schema) -> str | None:
        """The first field in which a model's columns differ from the agreed ones, order aside."""
        if not schema.named or set(schema.features) != set(self.features):
            return "features"
        for field, value in column_terms(schema).items():
            if field != "features" and digest(value) != digest(getattr(self, field)):
                return field
        return None

    def fingerprints(self) -> dict[str, str]:
        return {name: identity.fingerprint(self.parties[name].certificate) for name in self.names}

    def terms(self) -> dict[str, Any]:
        """The job field by field, the same however its file was laid out."""
        terms = self.model_dump(mode="json", exclude={"parties"}) | {"parties": self.names}
        for member in self.members():
            terms[f"parties.{member.name}.certificate"] = member.certificate
            terms[f"parties.{member.name}.address"] = member.address
        return terms

    def digest(self) -> bytes:
        return digest(self.terms())

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        for name in self.categories.keys() - set(self.features):
            raise InputError(f"categories: {name!r} is none of the features")
        return self

    @model_validator(mode="after")
    def _check_parties(self) -> Self:
        if len(self.parties) not in (2, 3):
            raise InputError(f"a job has two or three parties, not {len(self.parties)}")
        for field, names in self.roles().items():
            for name in set(names) - set(self.parties):
                raise InputError(f'{field}: "{name}" is none of {", ".join(self.names)}')
        members = self.members()
        if len({member.certificate for member in members}) < len(members):
            raise InputError("two parties have the same certificate")
        unreachable = [member.name for member in members if member.address is None]
        if len(unreachable) > 1:
            raise InputError(
                f"{' and '.join(unreachable)} have no address: all parties but one need one"
            )
        return self


class EnrolJob(Job):
    """One party's model becomes a stored one, of which every party holds a share."""

    model: Name
    by_position: bool = False

    def givers(self) -> Mapping[str, tuple[str, ...]]:
        return {"model": (self.model,)}


class ModelJob(Job):
    """A model meets a party's rows. It is one party's, or stored under a fingerprint."""

    model: Annotated[Names, Field(min_length=1)]
    fingerprint: Annotated[str | None, BeforeValidator(_lower)] = None
    data: Name
    recipients: Annotated[Names, Field(min_length=1)]
    max_rows: Annotated[Whole, Field(gt=0, le=MOST_ROWS)]

    def givers(self) -> Mapping[str, tuple[str, ...]]:
        return {"model": self.model, "data": (self.data,)}

    def roles(self) -> Mapping[str, tuple[str, ...]]:
        return {**self.givers(), "recipients": self.recipients}

    @model_validator(mode="after")
    def _check_holders(self) -> Self:
        if (len(self.model) > 1) != bool(self.fingerprint):
            raise InputError(
                "model names one owner or, with the fingerprint of a stored model, all its holders"
            )
        return self

    def check_row_count(self, rows: int) -> None:
        if rows > self.max_rows:
            raise InputError(
                f"the job allows {self.max_rows:,} rows a run (max_rows), and this makes {rows:,}"
            )


class PredictJob(ModelJob):
    leaf_support: bool = False


class ExplainJob(ModelJob):
    background: Names = ()
    path_dependent: bool = False
    reference: Name | None = None
    method: Annotated[Method, BeforeValidator(_lower)] = "exact"
    samples: int | None = None
    importance: bool = False

    def givers(self) -> Mapping[str, tuple[str, ...]]:
        reference = (self.reference,) if self.reference else ()
        return {**super().givers(), "background": self.background, "reference": reference}

    @model_validator(mode="after")
    def _check_background(self) -> Self:
        if bool(self.background) == self.path_dependent:
            raise InputError(
                "set either background, the parties whose rows SHAP compares with, "
                "or path_dependent = true, which trusts the counts in the owner's model"
            )
        if self.reference and (self.path_dependent or self.reference in self.background):
            raise InputError("a reference is tested against background rows from another party")
        return self

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        check_method(self.method, self.samples, len(self.features))
        return self

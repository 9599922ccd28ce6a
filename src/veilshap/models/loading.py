"""Finds the reader for a file or an object, and turns any failure into one clear line."""

import json
import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from veilshap.errors import InputError
from veilshap.files import read_bytes
from veilshap.models.building import Imported, Unsupported
from veilshap.models.model import Model
from veilshap.models.probing import check_import

MAX_FILE_BYTES = 2**29

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")
"""scikit-learn comes last, since the others' wrappers inherit from it."""

PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav"}


def load_model(source: Any) -> Model:
    """Import a model from its library's file or from a fitted object."""
    if isinstance(source, Model):
        return source
    is_file = isinstance(source, str | os.PathLike)
    name = str(source) if is_file else "the model"
    content = read_bytes(source, limit=MAX_FILE_BYTES) if is_file else b""
    try:
        with np.errstate(all="ignore"):
            imported = _read_file(Path(source), content) if is_file else _read_object(source)
            check_import(imported)
    except Unsupported as refusal:
        raise InputError(f"{name} {refusal}.") from None
    except Exception as error:  # each parser and library fails on damage in ways of its own
        if type(error).__name__ == "NotFittedError":
            raise InputError(f"{name} has not been fitted.") from None
        raise InputError(f"{name} is damaged or incomplete: {_cause(error)}.") from error
    return imported.model


def _read_object(model: Any) -> Imported:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for library in LIBRARIES:
        if library in packages:
            return _reader(library).read_object(model)
    raise Unsupported(
        f"is a {type(model).__name__}, not a tree model from scikit-learn, XGBoost, LightGBM "
        "or CatBoost"
    )


def _read_file(path: Path, content: bytes) -> Imported:
    """Files are told apart by their content, since the libraries accept any file name."""
    if content.startswith(b"PK"):
        return _reader("sklearn").read_skops(content)
    if content.startswith(b"CBM1"):
        return _reader("catboost").read_binary(content)
    if re.match(rb"(\xef\xbb\xbf)?tree\r?\n", content):
        return _reader("lightgbm").read_text(content.decode("utf-8-sig"))
    if re.match(rb"\{[LlIiU$#]", content):
        import ubjson

        return _read_document(ubjson.loadb(content, no_bytes=True))
    if re.match(rb"(\xef\xbb\xbf|\xff\xfe)?\s*[{\[]", content):
        return _read_document(json.loads(content))
    if content.startswith(b"\x80") or path.suffix.lower() in PICKLE_SUFFIXES:
        raise Unsupported(
            "is a pickle, and opening one runs code. If you trust it, convert it: "
            f'skops.io.dump(joblib.load({json.dumps(str(path))}), "model.skops") for scikit-learn, '
            "or call the loaded model's save_model for XGBoost, LightGBM and CatBoost"
        )
    raise Unsupported(
        "is not a model file of a known kind: skops (scikit-learn), JSON or UBJSON (XGBoost), "
        "text (LightGBM), cbm or JSON (CatBoost)"
    )


def _read_document(document: Any) -> Imported:
    if "learner" in document:
        return _reader("xgboost").read_document(document)
    if "features_info" in document:
        return _reader("catboost").read_document(document)
    raise Unsupported(
        "is JSON, but not a saved XGBoost or CatBoost model. Write it with save_model, "
        "not dump_model"
    )


def _reader(library: str) -> Any:
    """Readers load on demand: importing scikit-learn alone would slow every party's start."""
    return import_module(f"veilshap.models.from_{library}")


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    text = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
    first_line = text.removeprefix("Value error, ").strip().partition("\n")[0]
    return first_line[:200].rstrip(".") or type(error).__name__

"""Tree models from the libraries that users have, as one plaintext type."""

from veilshap.models.loading import load_model
from veilshap.models.model import Model, Tree
from veilshap.models.schema import Schema

__all__ = ["Model", "Schema", "Tree", "load_model"]

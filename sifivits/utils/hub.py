"""Loading a model from Hugging Face or from a folder, with one kind of error for every failure."""

from collections.abc import Iterator
from contextlib import contextmanager

from sifivits.utils.errors import UserError


@contextmanager
def wrap_model_errors(model: str, advice: str) -> Iterator[None]:
    """A dropped download raises the HTTP library's errors, and a damaged file its reader's."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise UserError(f"{model} cannot be loaded ({cause}). {advice}") from error

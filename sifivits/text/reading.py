"""Any text as the ids that one voice can speak."""

import logging

from sifivits.text.frontends import Frontend
from sifivits.text.sentences import cap_length, split_sentences
from sifivits.text.symbols import SymbolTable
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


class UnspeakableError(UserError):
    """Nothing of the text can be spoken."""


def read_in_pieces(text: str, frontend: Frontend, symbols: SymbolTable) -> list[list[int]]:
    """A piece for each sentence. Symbols that the voice lacks are left out, with one warning."""
    if not text.strip():
        raise UnspeakableError("There is no text to speak. Give some.")
    sentences = [frontend(sentence) for sentence in split_sentences(text)]
    unknown = sorted({s for sentence in sentences for s in sentence if s not in symbols})
    known = ([s for s in sentence if s in symbols] for sentence in sentences)
    pieces = [p for sentence in known for p in cap_length(sentence) if "".join(p).strip()]
    listed = some_of(map(repr, unknown), limit=20)
    if not pieces:
        found = f"It does not know {listed}" if unknown else "It gives no symbols"
        raise UnspeakableError(
            f"This voice can speak nothing of the text. {found}. "
            "Write it like the voice's training transcripts."
        )
    if unknown:
        log.warning("This voice was not trained on %s, so they are left out.", listed)
    return [symbols.encode(piece) for piece in pieces]

"""A voice's symbol table."""

from collections.abc import Iterable, Sequence

# Front ends split at white space, so a name with a space in it cannot come from any text.
BLANK, START, END = "< blank >", "< start >", "< end >"


class SymbolTable:
    """Numbers symbols, and frames a sentence as `start blank s1 blank ... sn blank end`."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = tuple(symbols)
        self._ids = {symbol: index for index, symbol in enumerate(symbols)}

    @classmethod
    def covering(cls, sentences: Iterable[Sequence[str]]) -> "SymbolTable":
        found = {symbol for sentence in sentences for symbol in sentence}
        return cls([BLANK, START, END, *sorted(found - {BLANK, START, END})])

    def __len__(self) -> int:
        return len(self.symbols)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._ids

    def encode(self, sentence: Sequence[str]) -> list[int]:
        ids = [self._ids[BLANK]] * encoded_length(sentence)
        ids[::2] = [self._ids[symbol] for symbol in (START, *sentence, END)]
        return ids


def encoded_length(sentence: Sequence[str]) -> int:
    return 2 * len(sentence) + 3

"""Contextual features: a language model's states of a text, spread over the text's symbols."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.text.sounds import Span


class States(NamedTuple):
    """Of one text. The first and last token are the model's own marks, where it has them."""

    vectors: NDArray[np.float16]  # [tokens, channels]
    spans: NDArray[np.int32]  # [tokens, 2], in the text. Empty for those marks


def spread(states: States, spans: Sequence[Span]) -> NDArray[np.float16]:
    """[2 * symbols + 3, channels], as the ids are framed. A blank goes with the symbol before it.

    A symbol gets the mean of its word's tokens, and a space those of the word before it.
    """
    vectors, (starts, ends) = states.vectors.astype(np.float32), states.spans.T
    words = np.array(spans, np.int32).reshape(-1, 2)
    overlaps = (starts < words[:, 1:]) & (ends > words[:, :1]) & (ends > starts)
    means = overlaps @ vectors / overlaps.sum(1, keepdims=True).clip(min=1)
    rows = np.concatenate([vectors[:1], means, vectors[-1:]])
    known = np.concatenate([[True], overlaps.any(1), [True]])
    latest_known = np.maximum.accumulate(np.arange(len(rows)) * known)
    return rows[latest_known].repeat(2, axis=0)[:-1].astype(np.float16)

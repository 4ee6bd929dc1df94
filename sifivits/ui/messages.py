"""The package's messages, reworded for the page and rendered as HTML."""

import html
import logging
import re
from collections.abc import Iterable

from sifivits.utils.terminal import printable

# Advice for the command line, and what a user of the page can do instead.
ADVICE = {
    r"leave such words out with --skip-unknown": "remove it from the text",
    r"give its new path to `say` with --context-model": (
        "restart `sifivits ui` with --context-model and the new path"
    ),
    r"train `-c finetune` with this voice as finetune\.base": "choose another checkpoint",
    r"Train with `-c finetune` and this voice as finetune\.base": "Choose another checkpoint",
}
COLOURS = {logging.ERROR: "#dc2626", logging.WARNING: "#d97706"}
NOTE_COLOUR = "#9ca3af"


def for_the_page(message: str) -> str:
    for advice, replacement in ADVICE.items():
        message = re.sub(advice, replacement, message)
    return printable(message)


def render_messages(records: Iterable[logging.LogRecord]) -> str:
    """A message appears once, although both voices of a comparison may give it."""
    levels = {for_the_page(record.getMessage()): record.levelno for record in records}
    return "".join(
        f'<p role="{"alert" if level in COLOURS else "status"}" style="padding: .4rem .8rem; '
        f"border-left: 4px solid {COLOURS.get(level, NOTE_COLOUR)}; overflow-wrap: anywhere; "
        f'background: var(--background-fill-secondary)">{html.escape(text)}</p>'
        for text, level in levels.items()
    )

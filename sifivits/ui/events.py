"""How a handler meets Gradio: it gets the controls' values, and its messages stay on the page."""

import functools
import html
import logging
import random
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sifivits.utils.errors import UserError, wrap_system_errors
from sifivits.utils.extras import import_optional
from sifivits.utils.terminal import collect_log, printable

if TYPE_CHECKING:
    import gradio as gr
else:
    gr = import_optional("gradio", "ui")

__all__ = ["Controls", "Values", "gr", "message_box", "number", "on", "options_of"]

log = logging.getLogger(__name__)

Values = dict[Any, Any]  # by component
Controls = dict[str, Any]  # components, by the keyword argument of `Voice` that each one sets

RANDOM_SEEDS = 10**6  # few enough digits to type one again
COLOURS, NOTE_COLOUR = {logging.ERROR: "#dc2626", logging.WARNING: "#d97706"}, "#9ca3af"


def message_box(name: str) -> gr.HTML:
    return gr.HTML(visible="hidden", padding=False, elem_id=name)


def render_messages(records: Iterable[logging.LogRecord]) -> str:
    """A message appears once, although both voices of a comparison may give it."""
    levels = {printable(record.getMessage()): record.levelno for record in records}
    return "".join(
        f'<p role="{"alert" if level in COLOURS else "status"}" style="padding: .4rem .8rem; '
        f"border-left: 4px solid {COLOURS.get(level, NOTE_COLOUR)}; overflow-wrap: anywhere; "
        f'background: var(--background-fill-secondary)">{html.escape(text)}</p>'
        for text, level in levels.items()
    )


def options_of(values: Values, controls: Controls) -> dict[str, Any]:
    """An empty box for text gives None."""
    options: dict[str, Any] = {}
    for name, control in controls.items():
        value = values[control]
        if isinstance(control, gr.Slider):
            options[name] = number(values, control)
        elif name == "seed":  # a random one is drawn here, so that the label can name it
            options[name] = random.randrange(RANDOM_SEEDS) if value is None else round(value)
        else:
            options[name] = (value or "").strip() or None
    return options


def number(values: Values, slider: gr.Slider) -> float:
    """The browser sends an empty or out-of-range box as it is, and only then corrects it.

    This makes the same correction, so that the take agrees with what the box shows.
    """
    value, low, high = values[slider], slider.minimum, slider.maximum
    corrected = min(max(value or 0, low), high)
    if corrected != value:
        found = "was empty" if value is None else f"held {value}"
        log.warning(
            'The box "%s" %s, so the page uses %s. The box takes a number from %s to %s.',
            *(slider.label, found, corrected, low, high),
        )
    return corrected


def on(
    events: Sequence[Any],
    handler: Callable[[Values], Values],
    *,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    messages: gr.HTML,
    progress_on: Sequence[Any] | None = None,
) -> None:
    """Attach a handler. Its log and its errors stay in `messages` until the next event."""

    @functools.wraps(handler)
    def with_messages(values: Values) -> Values:
        with collect_log() as records:
            try:
                with wrap_system_errors():
                    updates = handler(values)
            except UserError as error:
                log.error("%s", error)
                updates = {}
            shown = render_messages(records)
        return updates | {messages: gr.update(value=shown, visible=bool(shown) or "hidden")}

    gr.on(
        events,
        with_messages,
        set(inputs),
        [*outputs, messages],
        # Gradio's own checks end in a traceback for an empty box, so the handlers check instead.
        preprocess=False,
        show_progress_on=list(progress_on or outputs),
        # Handlers run one at a time, so that each collects only its own log.
        concurrency_id="voices",
        trigger_mode="always_last",
    )

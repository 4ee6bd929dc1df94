"""The server of the page, and the controls that choose a voice for all of its tabs."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sifivits.inference.voice import Voice
from sifivits.ui.about import about
from sifivits.ui.events import gr, message_box, on
from sifivits.ui.registry import VoiceRegistry
from sifivits.ui.tabs import NEAREST, VoiceControls, compare_tab, convert_tab, sing_tab, speak_tab
from sifivits.utils.errors import UserError

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
KEPT_SECONDS = 24 * 3600  # for uploads and generated audio, which are also removed on exit


def serve(places: Sequence[Path], load: Callable[[Path], Voice], *, port: int | None) -> None:
    if port is not None and not 0 < port < 2**16:
        raise UserError(f"--port is {port}. Give a number from 1 to 65535.")
    registry = VoiceRegistry(places, load)
    # Gradio checks its own address at start-up, and that request must not go to a proxy.
    os.environ["no_proxy"] = (
        f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},{HOST},localhost"
    )
    # All users of a machine share Gradio's usual folder. Only its owner can read this one.
    with tempfile.TemporaryDirectory(prefix="sifivits-") as private:
        os.environ["GRADIO_TEMP_DIR"] = private
        _launch(build_page(registry), port)


def _launch(page: gr.Blocks, port: int | None) -> None:
    try:
        # These options are explicit, because Gradio would otherwise read them from the environment.
        _, address, _ = page.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise UserError(
            f"--port: {port or 'the default port'} is taken. Give another port."
        ) from error
    log.info("Open %s in a browser. Press Ctrl-C to stop the server.", address)
    page.block_thread()


def build_page(registry: VoiceRegistry) -> gr.Blocks:
    names, first = registry.names(), registry.first_usable()
    voice = registry.voice(first)
    cache, has_styles = (KEPT_SECONDS, KEPT_SECONDS), bool(voice.styles)
    with gr.Blocks(title="sifivits", analytics_enabled=False, delete_cache=cache) as page:
        with gr.Row(equal_height=True):
            controls = VoiceControls(
                gr.Dropdown(names, value=first, label="Checkpoint", scale=4),
                gr.Dropdown(voice.speakers, label="Speaker", scale=2),
                gr.Dropdown(voice.styles or [""], label="Style", visible=has_styles, scale=2),
                gr.Slider(0, 2, 1, step=0.05, label="Style strength", visible=has_styles, scale=2),
            )
            refresh_button = gr.Button("Refresh", scale=0)
        messages = message_box("voice-messages")
        with gr.Accordion(
            "About this checkpoint, with its validation figures", open=False
        ) as about_panel:
            facts = gr.Textbox(label="About", show_label=False, interactive=False, elem_id="about")
        with gr.Tab("Speak"):
            speak_tab(registry, controls)
        with gr.Tab("Sing"):
            sing_tab(registry, controls)
        with gr.Tab("Convert"):
            source = convert_tab(registry, controls, voice.speakers)
        with gr.Tab("Compare"):
            against = compare_tab(registry, controls)
        checkpoint, speaker, style, strength = controls

        def refresh(values: dict[Any, Any]) -> dict[Any, Any]:
            """Read everything that a running training may have changed."""
            name = registry.current(values[checkpoint])
            other = registry.current(values[against], besides=name)
            listed = registry.names()
            updates: dict[Any, Any] = {
                checkpoint: _options(listed, values[checkpoint], fallback=name),
                against: _options(listed, values[against], fallback=other),
                facts: "",
            }
            try:
                chosen = registry.voice(name)
                updates |= {
                    speaker: _options(chosen.speakers, values[speaker]),
                    source: _options(["", *chosen.speakers], values[source])
                    | {"choices": [NEAREST, *chosen.speakers]},
                    style: _options(chosen.styles or [""], values[style])
                    | {"visible": bool(chosen.styles)},
                    strength: gr.update(visible=bool(chosen.styles)),
                }
                updates[facts] = about(registry.path(name))
            except UserError as error:  # the lists must still offer the other voices
                log.error("%s", error)
            return updates

        lists = [checkpoint, against, speaker, source, style]
        on(
            [page.load, refresh_button.click, checkpoint.input, about_panel.expand],
            refresh,
            inputs=lists,
            outputs=[*lists, strength, facts],
            messages=messages,
            progress_on=[facts],
        )
    return page


def _options(choices: Sequence[str], chosen: str, fallback: str | None = None) -> dict[str, Any]:
    """A valid choice is not sent back, because the user may have changed it in the meantime."""
    if chosen in choices:
        return gr.update(choices=list(choices))
    return gr.update(choices=list(choices), value=fallback or choices[0])

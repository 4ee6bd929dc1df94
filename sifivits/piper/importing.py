"""A Piper voice as a checkpoint of ours, which speaks at once and can be fine-tuned."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from sifivits.batch import Script
from sifivits.checkpoint_files import checkpoint_path, saved_steps, write_weights
from sifivits.commons import Noise
from sifivits.config.schema import Config
from sifivits.data_utils.f0 import continuous_f0, track_f0
from sifivits.models.synthesizer import Synthesizer
from sifivits.piper import shape
from sifivits.piper.files import Inference, find_model, model_card
from sifivits.piper.graph import PiperGraph, PiperRuntime, UnsupportedVoiceError
from sifivits.piper.predictors import Lesson, fit_predictors
from sifivits.piper.texts import practice_texts
from sifivits.piper.weights import load_weights
from sifivits.text.reading import UnspeakableError, VoiceReader
from sifivits.text.symbols import Piece, SymbolTable
from sifivits.utils.errors import UserError
from sifivits.utils.files import explaining_write_errors
from sifivits.utils.terminal import progress_bar

log = logging.getLogger(__name__)

LESSONS = 120  # about six minutes of speech
TOLERANCE = 1e-3


class Twins:
    """Piper's graph, and our synthesizer with its weights."""

    def __init__(self, graph: PiperGraph) -> None:
        self.graph, self.config = graph, shape.config_of(graph)
        ids = shape.symbol_ids(graph)
        self.symbols, self.piper_ids = SymbolTable(list(ids)), list(ids.values())
        self.speakers = shape.speaker_names(graph)
        self.ours = Synthesizer(self.config, symbols=len(ids), speakers=len(self.speakers)).eval()
        load_weights(self.ours, graph, self.piper_ids)
        self.piper = PiperRuntime(graph)

    def difference(self, ids: Sequence[int], speaker: int) -> float:
        """The largest between their audio, with Piper's durations and no noise."""
        quiet = Inference(noise_scale=0, noise_w=0)
        audio, durations = self.piper.speak([self.piper_ids[each] for each in ids], speaker, quiet)
        spoken = self.ours.speak(
            Script.of([Piece.plain(ids)]),
            torch.tensor([speaker]),
            Noise(0),
            durations=torch.from_numpy(durations)[None],
        )
        return float(np.abs(spoken.audio.numpy() - audio).max())

    @torch.no_grad()
    def lesson(self, ids: Sequence[int], speaker: int) -> Lesson:
        scales = self.graph.description.inference
        audio, durations = self.piper.speak([self.piper_ids[each] for each in ids], speaker, scales)
        data = self.config.data
        f0 = track_f0(audio, self.config.audio, data.f0_tracker, repair=data.f0_repair)
        embedded = self.ours.speakers.weight[speaker][None, :, None]
        text = self.ours.encode(Script.of([Piece.plain(ids)]), embedded)
        arrays = (durations, continuous_f0(f0), f0 > 0)
        return Lesson(speaker, text.hidden[0].T, *map(torch.from_numpy, arrays))


def import_piper(source: str, folder: Path, texts: Sequence[str] = ()) -> Path:
    """Write `folder/G_0.pth`. The predictors learn from `texts`, or else from built-in ones."""
    if saved_steps(folder):
        raise UserError(f"{folder} already holds a voice. Name another folder, or remove it.")
    graph = PiperGraph(find_model(source))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        twins = Twins(graph)
        sentences = _sentences(texts, twins.config, twins.symbols)
        speakers = torch.randperm(len(twins.speakers)).tolist()
        difference = twins.difference(sentences[0], speakers[0])
        if not difference <= TOLERANCE:
            reason = (
                f"our copy differs from its audio by {difference:.2g}, so it is built otherwise"
            )
            raise UnsupportedVoiceError(graph.path, reason)
        log.info("The weights of %s give Piper's audio within %.1g.", graph.path.name, difference)
        with explaining_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with progress_bar() as bar:
            tasks = list(zip(sentences, itertools.cycle(speakers)))
            task = bar.add_task("Listening to Piper", total=len(tasks), note="")
            lessons = [twins.lesson(*each) for each in bar.track(tasks, task_id=task)]
        fit_predictors(twins.ours, lessons)

    path = checkpoint_path(folder, "G", 0)
    voice = {
        "model": twins.ours.state_dict(),
        "config": twins.config.model_dump(mode="json"),
        "symbols": list(twins.symbols.symbols),
        "speakers": twins.speakers,
        "imported_from": graph.path.stem,
    }
    write_weights(path, voice)
    log.info("The voice has a licence of its own. Read %s.", model_card(source))
    return path


def _sentences(texts: Sequence[str], config: Config, symbols: SymbolTable) -> list[list[int]]:
    """The ids of as many sentences as there are lessons. A few texts are said several times."""
    text = "\n\n".join(texts or itertools.islice(practice_texts(), LESSONS))
    try:
        found = [piece.ids for piece in VoiceReader.of(config, symbols).pieces(text)]
    except UnspeakableError as error:
        raise UserError(
            "The voice can read none of the sentences. Give --text in its language."
        ) from error
    if texts and len(found) > LESSONS:
        log.info("The first %d of the %d sentences are enough, and are used.", LESSONS, len(found))
    return list(itertools.islice(itertools.cycle(found), LESSONS))

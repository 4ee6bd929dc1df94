"""Import of another trainer's voice as a checkpoint that speaks at once and can be fine-tuned.

A reader maps the files to a `Source`. The config is derived from its weights, the weights are
copied, and the duration and pitch predictors are distilled from the speech of the copy.
"""

import itertools
import logging
import string
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sifivits.audio.f0 import track_as_configured
from sifivits.batch import Pitch, TextBatch, map_tensors
from sifivits.checkpoint.files import checkpoint_path, save_weights, saved_steps
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.commons import Noise
from sifivits.config.schema import Config
from sifivits.controls import NO_CONTROLS, as_row
from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER
from sifivits.importing import piper
from sifivits.importing.architecture import config_of
from sifivits.importing.distill import DistillExample, calibration_texts, fit_predictors, in_letters
from sifivits.importing.durations import log_durations
from sifivits.importing.locations import is_foreign
from sifivits.importing.source import SPEAKER_TABLE, Source, UnsupportedVoiceError
from sifivits.importing.transformers_folder import read_transformers
from sifivits.importing.vits import read_vits
from sifivits.importing.weights import discriminator_weights, load_weights
from sifivits.mel_processing import log_mel
from sifivits.models.speakers import Speaker
from sifivits.models.synthesizer import InferOutput, Synthesizer
from sifivits.text.frontends.base import is_pause
from sifivits.text.symbols import SymbolTable, TokenSequence, read_positions, share_durations
from sifivits.text.tokenizer import Tokenizer, UnspeakableError, token_sequences
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import short_hash, wrap_write_errors
from sifivits.utils.terminal import track

log = logging.getLogger(__name__)

DISTILL_SENTENCES = 120  # about six minutes of speech
MAX_ID_FRAMES = 50  # a stochastic duration predictor can draw outliers of many seconds
TOLERANCE = 1e-3
READERS = {
    ".onnx": piper.read_onnx,
    ".ckpt": piper.read_checkpoint,
    ".pth": read_vits,
    ".safetensors": read_transformers,
    ".bin": read_transformers,
}


def read_source(path: Path) -> Source:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not is_foreign(path):
        raise UserError(
            f"{path} is not a voice of VITS, transformers or Piper. Name a G_*.pth, a .ckpt, an "
            ".onnx, or a folder with a config.json. A sifivits voice needs no import."
        )
    return READERS[path.suffix.lower()](path)


def import_once(path: Path, parent: Path) -> Path:
    """Return the folder in `parent` that holds the import of this file."""
    folder = parent / f"{path.stem}-{short_hash(path)}"
    if not saved_steps(folder, ("G",)):
        log.info("Importing %s, which takes a few minutes.", path)
        import_voice(path, folder)
    return folder


def import_voice(path: Path, folder: Path, texts: Sequence[str] = ()) -> Path:
    """Write `folder/G_0.pth`. The predictors learn from `texts`, or else from built-in texts."""
    if saved_steps(folder, ("G",)):
        raise UserError(f"{folder} already holds a voice. Name another folder, or remove it.")
    source = read_source(path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        copy = VoiceCopy(source)
        mpd = discriminator_weights(copy.config, source) if source.has_discriminator else {}
        sentences = _sentence_ids(texts, copy.config, copy.symbols)
        # Some forks reserve a thousand speakers, and train only those that have a name.
        trained = sorted({*source.speakers.values()}) or range(len(copy.speakers))
        speakers = [trained[index] for index in torch.randperm(len(trained)).tolist()]
        copy.verify(sentences[0], speakers[0])
        with wrap_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        inputs = list(zip(sentences, itertools.cycle(speakers)))
        examples = [copy.example(*one) for one in track(inputs, "Synthesising with the source")]
        fit_predictors(copy.synthesizer, examples)

    voice = VoiceMetadata(
        config=copy.config,
        symbols=list(copy.symbols.symbols),
        speakers=copy.speakers,
        median_f0=_median_f0(examples, copy.speakers),
        has_posterior=source.has_posterior,
        follows_pitch=False,
        imported_from=source.name,
        provenance=source.provenance,
    )
    if mpd:  # first, because the G file says that the import is complete
        save_weights(checkpoint_path(folder, "D", 0), {"model": mpd})
        log.info("Of its discriminators, the multi-period one (MPD) is taken.")
    output = checkpoint_path(folder, "G", 0)
    save_weights(output, voice.for_checkpoint() | {"model": copy.synthesizer.state_dict()})
    log.info("The voice has its own licence. %s.", voice.provenance.licence)
    for base in voice.provenance.bases:
        log.warning("Its base is %s, whose terms apply too. %s.", base.name, base.licence)
    return output


class VoiceCopy:
    """A synthesizer that has the source's weights, and speaks with the source's durations."""

    def __init__(self, source: Source) -> None:
        self.source, self.config = source, config_of(source)
        self.symbols, self.speakers = SymbolTable(list(source.symbols)), _speaker_names(source)
        sizes = {"symbols": len(self.symbols), "speakers": len(self.speakers)}
        self.synthesizer = Synthesizer(self.config, **sizes).eval()
        load_weights(self.synthesizer, source)

    @torch.no_grad()
    def durations(self, ids: Sequence[int], speaker: int, noise: Noise) -> Tensor:
        """The source's frames for each id that it reads, before they are rounded up."""
        text_batch, embedded = self._inputs(ids, speaker)
        hidden = self.synthesizer.text_side.encode(text_batch, embedded).hidden[0]
        read = hidden[:, read_positions(self.config.model.text_encoder.reads)]
        return log_durations(self.source, read, embedded.vector[0], noise).exp()

    def speak(
        self, ids: Sequence[int], speaker: int, durations: Tensor, noise: Noise
    ) -> InferOutput:
        """`durations` has the frames of each id that the source reads."""
        reads = self.config.model.text_encoder.reads
        given = as_row(share_durations(durations.long().numpy(), len(ids), reads))
        controls = map_tensors(NO_CONTROLS._replace(given_durations=given), torch.tensor)
        return self.synthesizer.infer(*self._inputs(ids, speaker), noise, controls=controls)

    def verify(self, ids: Sequence[int], speaker: int) -> float | None:
        """Return the largest difference from the source's own audio, if the source can be run."""
        source, predicted = self.source, self.durations(ids, speaker, Noise(0))
        if source.run is None:
            return None
        rows = [source.symbols[self.symbols.symbols[index]] for index in ids]
        audio, durations = source.run(rows, speaker)
        if not np.abs(predicted.numpy() + 0.5 - durations).max() < 0.6:
            raise UnsupportedVoiceError(source.path, "its duration predictor is not that of VITS")
        spoken = self.speak(ids, speaker, torch.from_numpy(durations), Noise(0))
        if not (difference := float(np.abs(spoken.audio.numpy() - audio).max())) <= TOLERANCE:
            reason = (
                f"the imported copy differs from its audio by {difference:.2g}, "
                "so the voice has a different architecture"
            )
            raise UnsupportedVoiceError(source.path, reason)
        log.info("The copy gives the audio of %s to within %.1g.", source.name, difference)
        return difference

    @torch.no_grad()
    def example(self, ids: Sequence[int], speaker: int) -> DistillExample:
        source = self.source
        frames = self.durations(ids, speaker, Noise(source.duration_noise_scale))
        durations = (frames * source.length_scale).ceil().clamp(max=MAX_ID_FRAMES)
        spoken = self.speak(ids, speaker, durations, Noise(source.noise_scale))
        if not spoken.audio.isfinite().all():
            raise UnsupportedVoiceError(source.path, "its weights give samples that are not finite")
        pitch = Pitch.from_f0(track_as_configured(spoken.audio.numpy(), self.config))
        hidden = self.synthesizer.text_side.encode(*self._inputs(ids, speaker)).hidden[0].T
        mel = log_mel(spoken.audio[None], self.config.audio)[0].T
        return DistillExample(speaker, hidden, spoken.durations, *pitch, spoken.latent.T, mel)

    def _inputs(self, ids: Sequence[int], speaker: int) -> tuple[TextBatch, Speaker]:
        text_batch = TextBatch.of([TokenSequence.plain(ids)])
        return text_batch, self.synthesizer.embeddings(torch.tensor([speaker]))


def _speaker_names(source: Source) -> list[str]:
    names = {index: unicodedata.normalize("NFC", name) for name, index in source.speakers.items()}
    count = len(source.tensor(SPEAKER_TABLE)) if source.has_speakers else 1
    if wrong := [name for name, index in source.speakers.items() if index >= count]:
        reason = f"its JSON gives {some_of(wrong)} a speaker id that the model does not have"
        raise UnsupportedVoiceError(source.path, reason)
    return [names.get(i, str(i) if count > 1 else DEFAULT_SPEAKER) for i in range(count)]


def _median_f0(examples: Sequence[DistillExample], speakers: Sequence[str]) -> dict[str, float]:
    voiced = [example for example in examples if example.voiced.any()]
    return {
        speakers[index]: torch.cat([x.hz[x.voiced] for x in voiced if x.speaker == index])
        .median()
        .item()
        for index in sorted({example.speaker for example in voiced})
    }


def _sentence_ids(texts: Sequence[str], config: Config, symbols: SymbolTable) -> list[list[int]]:
    """Return the ids of `DISTILL_SENTENCES` sentences. If there are fewer, they are repeated."""
    text = "\n\n".join(texts or _built_in_texts(config, symbols))
    try:
        sentences = Tokenizer(config, symbols, skip_unknown=True).tokenize_transcript(text)
        sequences = [tokens.ids for tokens in token_sequences(sentences)]
    except UnspeakableError as error:
        raise UserError(
            "The voice can read none of the sentences. Give --text in its language."
        ) from error
    if texts and len(sequences) > DISTILL_SENTENCES:
        log.info(
            "Only the first %d of the %d sentences are used, because that is enough.",
            DISTILL_SENTENCES,
            len(sequences),
        )
    return list(itertools.islice(itertools.cycle(sequences), DISTILL_SENTENCES))


def _built_in_texts(config: Config, symbols: SymbolTable) -> list[str]:
    texts = list(itertools.islice(calibration_texts(), DISTILL_SENTENCES))
    letters = [
        symbol for symbol in symbols.phonemes if not is_pause(symbol) and not symbol.isdigit()
    ]
    latin = [letter for letter in letters if letter in string.ascii_letters]
    if config.data.frontend == "espeak" or not letters or len(latin) >= min(16, len(letters) / 2):
        return texts
    log.warning(
        "The voice does not read Latin letters, so its timing is learnt from random words. For "
        "a better timing, import it with `sifivits import-vits --text` and sentences of its own."
    )
    return list(in_letters(texts, letters))

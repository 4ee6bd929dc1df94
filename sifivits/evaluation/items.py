"""The items on which a voice is measured. `sifivits eval` and validation share this module."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sifivits.audio.io import Wave
from sifivits.audio.recording import Recording
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.config.keys import with_values
from sifivits.config.schema import DEFAULT_NOISE_SCALE, Config, ListFormat
from sifivits.data_utils.filelists.formats import read_texts_or_recordings
from sifivits.data_utils.filelists.rows import Filelist, Row, Skipped, style_index, text_to_read
from sifivits.data_utils.preprocess.cache import Manifest, read_recording
from sifivits.data_utils.preprocess.clips import estimate_f0_limits, prepare_clips
from sifivits.data_utils.preprocess.report import log_skipped
from sifivits.inference.backends.base import Backend, SynthesisOptions
from sifivits.inference.backends.torch import TorchBackend
from sifivits.inference.reference_audio import load_reference
from sifivits.inference.speech import Speech, concatenate
from sifivits.inference.synthesis import synthesize
from sifivits.inference.voice_conversion import resynthesize
from sifivits.text.frontends.base import G2PError
from sifivits.text.tokenizer import TokenizedSentence, Tokenizer, UnspeakableError
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.seeds import derive_seed


class EvalItem(NamedTuple):
    """A text, a recording, or both."""

    row: Row  # with the voice's own name for the speaker
    sentences: list[TokenizedSentence]  # none without a text
    recording: Recording | None = None
    audio_hash: str | None = None


def read_items(
    voice: VoiceMetadata,
    path: Path,
    list_format: ListFormat = "auto",
    speaker: str | None = None,
    device: str = "cpu",
    *,
    ignore_texts: bool = False,
) -> tuple[list[EvalItem], list[Skipped]]:
    """Prepare a filelist as training would. If `speaker` is given, that speaker says every row."""
    config = with_values(voice.config, {"data.cache_dir": None})  # the run's may be elsewhere
    filelist = read_texts_or_recordings(
        path, list_format, config.data.encoding, ignore_texts=ignore_texts or not voice.has_text
    )
    skipped, has_texts = filelist.skipped, any(row.text for row in filelist.rows)
    tokenizer = voice.tokenizer(device, skip_unknown=True) if has_texts else None
    items = []
    for row in _with_speakers(filelist, voice.speakers, speaker):
        try:
            items.append(_with_text(row, tokenizer, config) if tokenizer else EvalItem(row, []))
        except (UnspeakableError, G2PError) as error:
            named = replace(row, path=row.path or "This text")
            skipped.append(Skipped(named, f"cannot be spoken ({str(error).rstrip('.')})"))
    if texts := {item.row: item.sentences for item in items if item.row.path}:
        rows, phonemizer = list(texts), tokenizer.phonemizer if tokenizer else None
        limits = estimate_f0_limits(rows, config, Manifest())
        clips, unusable = prepare_clips(rows, phonemizer, config, limits, Manifest())
        skipped += unusable
        items = [
            EvalItem(x.row, texts.get(x.row, []), read_recording(x.entry), x.audio_hash)
            for x in clips
        ]
    skipped.sort(key=lambda skip: (skip.row.filelist, skip.row.line))
    log_skipped(skipped)
    if not items:
        raise UserError(f"{path}: no clip can be used. Fix the rows that are named above.")
    return items, skipped


def speak_at_shifts(
    backend: Backend, item: EvalItem, seed: int, shifts: Sequence[int]
) -> dict[int, Speech]:
    """Speak the text as `sifivits say` does, with the same noise at every pitch shift."""
    options = SynthesisOptions(
        speaker=backend.voice.speakers.index(item.row.speaker),
        noise=DEFAULT_NOISE_SCALE,
        seed=derive_seed(seed, item.row.text),  # or all would share one random intonation
        style=style_index(item.row, backend.voice.config),
    )
    return {
        shift: synthesize(backend, item.sentences, options._replace(semitones=shift))
        for shift in shifts
    }


def reconstruct(backend: Backend, item: EvalItem, semitones: int = 0) -> Wave | None:
    """What `sifivits resynthesize` makes of the recording, if the voice can encode one."""
    if not (item.recording and isinstance(backend, TorchBackend) and backend.voice.has_posterior):
        return None
    voice, (wave, f0, _) = backend.voice, item.recording
    speaker = np.array([name == item.row.speaker for name in voice.speakers], np.float32)
    reference = load_reference(backend, (wave, voice.config.audio.sample_rate), speaker, f0)
    return concatenate(resynthesize(reference, None, semitones)).audio


def _with_speakers(filelist: Filelist, known: list[str], speaker: str | None) -> Iterator[Row]:
    """Give the rows the voice's names for their speakers, and skip those of other speakers."""
    speaker = speaker and unicodedata.normalize("NFC", speaker)
    if speaker is None and len(known) == len({row.speaker for row in filelist.rows}) == 1:
        speaker = known[0]
    if speaker not in known and (speaker is not None or not filelist.has_speakers):
        raise UserError(f"Give --speaker one of this voice's speakers: {some_of(known)}.")
    for row in (replace(row, speaker=speaker or row.speaker) for row in filelist.rows):
        if row.speaker in known:
            yield row
        else:
            filelist.skipped.append(Skipped(row, f"is by {row.speaker}, who is not in this voice"))


def _with_text(row: Row, tokenizer: Tokenizer, config: Config) -> EvalItem:
    language = tokenizer.language(row.language if config.model.languages else None)
    sentences = tokenizer.tokenize_transcript(text_to_read(row, config.data), language)
    return EvalItem(replace(row, language=language), sentences)

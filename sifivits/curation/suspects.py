"""`sifivits check`: ranking the clips that would hurt a voice, and reporting them."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sifivits.audio.io import encode_audio
from sifivits.curation.acoustic_checks import MIN_CLIPS_FOR_STATISTICS, acoustic_faults, measure
from sifivits.curation.transcript_checks import transcript_faults
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.exclusions import entries_for
from sifivits.data_utils.filelists.rows import Row
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning, Corpus
from sifivits.metrics.asr import AsrModel
from sifivits.metrics.speaker import SpeakerEncoder
from sifivits.utils.devices import best_device
from sifivits.utils.errors import counted, some_of
from sifivits.utils.html import data_url, page_head
from sifivits.utils.terminal import printable, progress_bar

log = logging.getLogger(__name__)

# Worst first. The other warnings of `prepare` are not faults of one clip.
KINDS = (
    *("transcript", "sample rate", "speaker", "whisper", "cut off", "noise", "reverberation"),
    *("clipping", "bandwidth", "rate", "silence", "pitch", "duplicate", "overlap", "skipped"),
)
MAX_PLAYED = 300  # clips whose audio the page holds


class Suspect(NamedTuple):
    row: Row
    faults: list[ClipWarning]  # worst first
    clip: Clip | None  # None for a skipped row
    heard: str | None

    @property
    def reason(self) -> str:
        return "; and it ".join(fault.reason for fault in self.faults)

    @property
    def audio(self) -> Path:
        return _audio_of(self.row)

    def as_json(self) -> dict[str, Any]:
        facts = {"kind": self.faults[0].kind, "reason": self.reason, "audio": str(self.audio)}
        return self.row.as_json() | facts | {"text": self.row.text, "heard": self.heard}


def find_suspects(corpus: Corpus, asr_model: str | None) -> list[Suspect]:
    clips, rate = corpus.clips, corpus.config.audio.sample_rate
    faults, heard = _acoustic_faults(corpus), dict[Row, str]()
    if corpus.config.data.frontend == "phonemes":
        log.warning("The transcripts are phonemes, so they are not compared with the audio.")
    elif asr_model != "none":
        by_language = defaultdict(list)
        for clip in clips:
            by_language[clip.sentence.language].append(clip)
        for language, own in by_language.items():
            asr = AsrModel(language, asr_model, best_device())
            log.info("Transcribing %s with %s.", counted(len(own), "clip"), asr.name)
            wrong, texts = transcript_faults(own, asr, rate)
            faults += wrong
            heard |= zip((clip.row for clip in own), texts, strict=True)
    # `prepare` compares the bandwidth with the voice's. ASR judges a text better than the rate can.
    replaced = {"bandwidth", *["rate"] * bool(heard)}
    faults += [x for x in corpus.warnings if x.kind in KINDS and x.kind not in replaced]
    faults += [ClipWarning("skipped", row, reason) for row, reason in corpus.skipped]
    repeated = _repeated_rows(clips)
    faults = [x for x in faults if x.kind not in ("duplicate", "overlap") or x.row not in repeated]
    by_row, clip_of = defaultdict(list), {clip.row: clip for clip in clips}
    for fault in sorted(faults, key=lambda fault: KINDS.index(fault.kind)):
        by_row[fault.row].append(fault)
    suspects = [Suspect(row, own, clip_of.get(row), heard.get(row)) for row, own in by_row.items()]
    return sorted(suspects, key=lambda x: (KINDS.index(x.faults[0].kind), -len(x.faults)))


def exclusion_list(suspects: Sequence[Suspect], path: Path, earlier: str | None) -> str:
    """The file that `data.exclude` takes. It replaces the `earlier` one, so it has its entries."""
    lines = ["# Set data.exclude to this file. Delete the line of each clip that is fine."]
    lines += [f"{os.path.relpath(x.audio, path.parent)}|{printable(x.reason)}" for x in suspects]
    entries = entries_for(Path(earlier), path.parent) if earlier else []
    lines += [f"{entry}|was already excluded" for entry in entries]
    return "\n".join(lines) + "\n"


def render_suspects(suspects: Sequence[Suspect], corpus: Corpus) -> str:
    title = f"{counted(len(suspects), 'suspect')} among {counted(len(corpus.clips), 'clip')}"
    parts = [page_head(title), f"<h1>{title}</h1>"]
    if len(suspects) > MAX_PLAYED:
        parts.append(f"<p>Only the first {MAX_PLAYED} can be played here.</p>")
    for rank, suspect in enumerate(suspects, start=1):
        parts.append(f"<h2>{rank}. {escape(suspect.row.path)}</h2>")
        place = f"{suspect.row.filelist}:{suspect.row.line}"
        parts.append(f'<p class="warning">It {escape(suspect.reason)}. ({escape(place)})</p>')
        for label, text in (("Transcript", suspect.row.text), ("Heard", suspect.heard)):
            parts += [] if text is None else [f"<p><b>{label}:</b> {escape(text)}</p>"]
        if suspect.clip and rank <= MAX_PLAYED:
            wave = read_recording(suspect.clip.entry).wave
            url = data_url(
                encode_audio(wave, corpus.config.audio.sample_rate, "flac"), "audio/flac"
            )
            parts.append(f'<audio controls preload="none" src="{url}"></audio>')
    return "\n".join(parts) + "\n</html>\n"


def _repeated_rows(clips: Sequence[Clip]) -> set[Row]:
    """The rows that name the file of an earlier row. Excluding that file would remove both rows."""
    first = dict[Path, Row]()
    rows = (clip.row for clip in clips)
    repeated = [row for row in rows if first.setdefault(_audio_of(row).resolve(), row) is not row]
    if repeated:
        log.warning(
            "These rows name the same file as an earlier row, so delete them from their list: %s.",
            some_of(map(str, repeated)),
        )
    return set(repeated)


def _audio_of(row: Row) -> Path:
    return (find_audio(row.path, row.filelist) or Path(row.path)).absolute()


def _acoustic_faults(corpus: Corpus) -> list[ClipWarning]:
    clips, audio = corpus.clips, corpus.config.audio
    if len(clips) < MIN_CLIPS_FOR_STATISTICS:
        log.warning(
            "With under %d clips, their sound cannot be compared.", MIN_CLIPS_FOR_STATISTICS
        )
        return []
    encoder, measures, embeddings = SpeakerEncoder(device=best_device()), [], []
    with progress_bar() as bar:
        task = bar.add_task("Measuring", total=len(clips), note="")
        for clip in clips:
            measures.append(measure(clip, audio))
            embeddings.append(
                np.asarray(encoder(read_recording(clip.entry).wave, audio.sample_rate))
            )
            bar.advance(task)
    return list(acoustic_faults(clips, measures, embeddings))

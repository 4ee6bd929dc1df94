"""`sifivits slice`: cutting long recordings into a corpus folder."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sifivits.audio.decoding import UnusableAudioError, sample_rate_of
from sifivits.audio.hum import remove_hum
from sifivits.audio.io import write_recording
from sifivits.curation import packing, pauses, slice_lists
from sifivits.curation.diarization import diarize
from sifivits.curation.music import has_music
from sifivits.curation.packing import Cut
from sifivits.curation.pauses import RATE, Interval
from sifivits.curation.script import Script
from sifivits.curation.script_files import read_script
from sifivits.curation.slice_lists import LEFT_OUT, STATE, Record
from sifivits.curation.transcript_checks import changed_word
from sifivits.curation.transcription import WordGroup, group_by_pauses, transcribe
from sifivits.data_utils.filelists.audio_paths import files_in, is_audio
from sifivits.metrics.asr import ENGLISH, MULTILINGUAL, AsrModel
from sifivits.metrics.speaker import SpeakerEncoder
from sifivits.text.detection import detect_language
from sifivits.text.languages import base_language
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import short_hash
from sifivits.utils.hub import best_device
from sifivits.utils.terminal import format_duration, printable, track

log = logging.getLogger(__name__)

# Aligning a script tolerates ASR errors, so widely spoken languages get a faster model.
ALIGNMENT_MODELS = {"en": ENGLISH} | dict.fromkeys(
    ("de", "es", "fr", "it", "nl", "pt"), "openai/whisper-base"
)
MAX_SHARED_SECONDS = 0.3  # two clips may both have a part of the pause between them
MIN_LETTERS_A_SECOND = 3  # with fewer, the ASR model has invented words for music
NOT_FOUND = "Not found in the audio: "


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for its audio and video files, at any depth, except for sliced clips."""
    recordings = []
    for path in map(Path.absolute, paths):
        files = sorted(filter(is_audio, files_in(path))) if path.is_dir() else []
        found = [x for x in files if x.parent.name != "wavs" or not (x.parents[1] / STATE).is_dir()]
        if path.is_dir() and not found:
            raise UserError(f"{path} has no audio or video file. Check the path.")
        recordings += found or [path]
    return list(dict.fromkeys(recordings))


def slice_recordings(
    recordings: Sequence[Path],
    folder: Path,
    *,
    script_path: Path | None = None,
    language: str | None = None,
    asr_model: str | None = None,
) -> None:
    """Add clips to the folder. Its earlier clips, and the user's edits of their rows, stay."""
    text = read_script(script_path) if script_path else None
    intervals_of, notes = _speech_of(recordings)
    hashes = {path: short_hash(path) for path in intervals_of}  # a file may be moved or replaced
    language = language or (detect_language(text.splitlines()) if text else None)
    # Without a script, the transcripts need punctuation, which only Whisper writes.
    default = ALIGNMENT_MODELS.get(base_language(language)) if text and language else None
    asr = AsrModel(
        language, asr_model or default or MULTILINGUAL, best_device(), can_be_left_out=False
    )
    if not asr.language:
        _detect_language(asr, *next(iter(intervals_of.items())))
    language, encoder = language or asr.language, SpeakerEncoder(device=best_device())
    script, found = Script(text, language) if text else None, set[int]()

    earlier, new = slice_lists.read_records(folder), list[Record]()
    others = [record for record in earlier if record.hash not in hashes.values()]
    for path, intervals in intervals_of.items():
        if kept := sum(record.source == str(path.resolve()) for record in others):
            log.warning(
                "%s has changed since it was sliced. The list keeps its %s from then. "
                "If you do not want them, slice into a new folder.",
                *(path, counted(kept, "clip")),
            )
        if own := [Cut(x.start, x.end, x.text) for x in earlier + new if x.hash == hashes[path]]:
            log.info(
                "%s keeps its %s from before. To cut it afresh, slice into a new folder.",
                *(path, counted(len(own), "clip")),
            )
        word_groups = group_by_pauses(transcribe(path, intervals, asr, folder / STATE), intervals)
        if script:
            pieces, read = packing.scripted_pieces(word_groups, script, language)
            found |= read
        else:
            pieces = list(packing.transcribed_pieces(word_groups))
        pieces = diarize(path, pieces, intervals, encoder, folder / STATE / "main_speaker.npy")
        cuts = [x for x in packing.pack(pieces, intervals) if not any(_overlap(x, y) for y in own)]
        cuts = list(_checked(path, cuts, word_groups, asr))
        new += _write_clips(path, hashes[path], cuts, folder)
        notes += _left_out(path, word_groups, sorted(own + cuts))
    if script:
        notes += [NOT_FOUND + x for index, x in enumerate(script.sentences) if index not in found]
    notes = _lasting_notes(folder, recordings, others) + list(map(printable, notes))
    texts = " ".join(record.text for record in earlier + new)
    notes = [note for note in dict.fromkeys(notes) if note.removeprefix(NOT_FOUND) not in texts]
    slice_lists.write_lists(folder, earlier=earlier, new=new, notes=notes)


def _overlap(cut: Cut, other: Cut) -> bool:
    return min(cut.end, other.end) - max(cut.start, other.start) > MAX_SHARED_SECONDS


def _speech_of(recordings: Sequence[Path]) -> tuple[dict[Path, list[Interval]], list[str]]:
    """Return the speech of each usable recording, and a note on each of the others."""
    intervals_of, notes = {}, []
    for path in recordings:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    for path in recordings:
        try:
            if not (intervals := pauses.speech_intervals(pauses.frame_levels(path))):
                raise UnusableAudioError("has no speech, only steady noise")
            intervals_of[path] = intervals
        except UnusableAudioError as error:
            notes.append(f"{path} {error}.")
    if not intervals_of:
        raise UserError(" ".join(notes))
    for note in notes:
        log.warning("%s It is left out.", note)
    return intervals_of, notes


def _detect_language(asr: AsrModel, path: Path, intervals: Sequence[Interval]) -> None:
    longest = max(pauses.asr_windows(intervals), key=lambda times: times[1] - times[0])
    asr.detect_language(next(pauses.cut(path, RATE, [longest])), RATE)
    log.info("The language is detected as %s. If that is wrong, set --language.", asr.language)


def _checked(
    path: Path, cuts: Sequence[Cut], word_groups: Sequence[WordGroup], asr: AsrModel
) -> Iterator[Cut]:
    """Leave out a clip that is only music, and give a warning to a clip that may be wrong."""
    middles, after_music = [group.middle for group in word_groups], ""
    waves = pauses.cut(path, RATE, [cut[:2] for cut in cuts])
    for cut, wave in zip(track(cuts, "Checking"), waves, strict=True):
        if not has_music(remove_hum(wave, RATE).wave, RATE):
            groups = word_groups[slice(*np.searchsorted(middles, cut[:2]))]
            heard = "".join(group.text for group in groups)
            warning = cut.warning or changed_word(cut.text, heard, wave, RATE, asr)
        elif sum(map(str.isalnum, cut.text)) >= MIN_LETTERS_A_SECOND * len(wave) / RATE:
            warning = "it seems to have music"
        else:  # Whisper places the first words of a sentence in the music before it
            after_music = "it follows music, so its text may lack its first words"
            continue
        yield cut._replace(warning=warning or after_music)
        after_music = ""


def _write_clips(path: Path, digest: str, cuts: list[Cut], folder: Path) -> Iterator[Record]:
    source, rate = str(path.resolve()), sample_rate_of(path)
    # The hash keeps apart two recordings with the same name.
    stem = re.sub(r"\W+", "_", path.stem)[:40] + "_" + digest[:4]
    waves = pauses.cut(path, rate, [cut[:2] for cut in cuts])
    for (start, end, *labels), wave in zip(cuts, waves, strict=True):
        # With the length in the name, a new cut never replaces a clip that the old list names.
        name = f"wavs/{stem}_{round(1000 * start):08d}_{round(1000 * (end - start))}.flac"
        write_recording(folder / name, wave / max(1, np.abs(wave).max()), rate)
        yield Record(name, source, digest, start, round(start + len(wave) / rate, 3), *labels)


def _left_out(path: Path, word_groups: Sequence[WordGroup], cuts: list[Cut]) -> Iterator[str]:
    starts = np.array([cut.start for cut in cuts])
    for group in word_groups:
        index = np.searchsorted(starts, group.middle) - 1
        if index < 0 or cuts[index].end < group.middle:
            heard = group.text.strip() or "(no words)"
            yield f"Left out at {format_duration(group.start)} of {path.name}: {heard}"


def _lasting_notes(folder: Path, recordings: Sequence[Path], others: list[Record]) -> list[str]:
    """The lines of left_out.txt, except for those that this command writes afresh."""
    names = {path.name for path in recordings} - {Path(record.source).name for record in others}
    marks = [f" of {name}: " for name in names] + [f"{path} " for path in recordings]
    marks = list(map(printable, marks)) + ([] if others else [NOT_FOUND])
    lines = slice_lists.read_lines(folder / LEFT_OUT)
    return [line for line in lines if not any(mark in line for mark in marks)]

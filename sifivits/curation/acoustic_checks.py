"""Finding the clips whose sound is unlike that of the same speaker's other clips."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import spectrogram
from scipy.stats import median_abs_deviation

from sifivits.audio.levels import Wave, block_power
from sifivits.config.schema import AudioConfig
from sifivits.curation.conditions import find_conditions
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning
from sifivits.utils.errors import some_of

MIN_CLIPS_FOR_STATISTICS = 8
TOO_FEW = f"under {MIN_CLIPS_FOR_STATISTICS} clips"
FRAME_SECONDS, EDGE_SECONDS, SPECTRUM_SECONDS, DECAY_FRAMES = 0.01, 0.005, 0.046, 6
HUM_HZ, HISS_HZ = (30, 130), (2000, 4000)
MAX_RANGE_DB = 60  # a lower noise floor is not heard, so its differences do not count

Indices = NDArray[np.int64]


class Measures(NamedTuple):
    """Levels are in dB, relative to the clip's loud frames."""

    start: float
    end: float
    noise: float
    hum: float  # the floor of one band, which is seen even in a clip without a pause
    hiss: float
    decay: float  # how far the level falls within 60 ms, where it falls fastest
    voiced: float  # the share of the loud frames
    pitch: float  # the median, in semitones
    pace: float  # symbols a second, in semitones, so that a wrong rate moves it like the pitch
    jumps: float  # the share of voiced frames that are far from the clip's median pitch
    similarity: float = 1.0  # to the speaker's other clips


class OutlierRule(NamedTuple):
    kind: str
    measure: str
    min_offset: float  # from the median. Its sign is the bad direction
    reason: str
    applies: Callable[[Measures], bool] = lambda _: True
    min_deviations: float = 3.5  # robust standard deviations from the median


CUT_START, CUT_END = "starts in the middle of a sound", "ends in the middle of a sound"
# A clip gets the first rule that fits, because one fault also moves the later measures.
RULES = [
    OutlierRule("whisper", "voiced", -0.45, "is hardly voiced, so it may be whispered"),
    OutlierRule("noise", "noise", 12, "has {:.0f} dB more noise or echo than usual"),
    OutlierRule("noise", "hum", 14, "has {:.0f} dB more hum or rumble than usual"),
    OutlierRule("noise", "hiss", 14, "has {:.0f} dB more hiss than usual"),
    OutlierRule("reverberation", "decay", -9, "has strong reverberation, or a sound behind it"),
    OutlierRule("cut off", "end", 18, CUT_END, lambda x: x.end > -20),
    OutlierRule("cut off", "start", 18, CUT_START, lambda x: x.start > -20),
    # The edges of tightly trimmed clips vary much, but an edge at full level is always a cut.
    OutlierRule("cut off", "end", 12, CUT_END, lambda x: x.end > -6, min_deviations=0),
    OutlierRule("cut off", "start", 12, CUT_START, lambda x: x.start > -6, min_deviations=0),
    OutlierRule("speaker", "similarity", -0.17, "sounds like another speaker or microphone"),
    OutlierRule("pitch", "jumps", 0.2, "has F0 tracking errors, or a very creaky voice"),
]
WRONG_RATE_SEMITONES = 3.5  # 22,050 and 16,000 Hz are 5.5 semitones apart


def measure(clip: Clip, audio: AudioConfig) -> Measures:
    wave, f0, stats = read_recording(clip.entry)
    level = _levels(wave, round(FRAME_SECONDS * audio.sample_rate))
    sounding = np.trim_zeros(wave[: round(stats.seconds * audio.sample_rate)])
    edges = _levels(sounding, round(EDGE_SECONDS * audio.sample_rate), tail=False)
    semitones = 12 * np.log2(f0[f0 > 0]) if f0.any() else np.zeros(1)
    falls = level[:-DECAY_FRAMES] - level[DECAY_FRAMES:]
    hum, hiss = _band_floors(sounding, audio.sample_rate)
    return Measures(
        start=edges[0],
        end=edges[-1],
        noise=float(np.percentile(level, 3)),
        hum=max(hum, stats.hum_db),  # what is left of a loud hum may still be heard
        hiss=hiss,
        decay=float(np.percentile(falls, 97)) if len(falls) else 0,
        voiced=float(np.mean(f0[_levels(wave, audio.hop_length) > -15] > 0)),
        pitch=float(np.median(semitones)),
        pace=float(12 * np.log2(len(clip.symbols) / stats.speech_seconds)),
        jumps=float(np.mean(np.abs(semitones - np.median(semitones)) > 9)),
    )


def acoustic_faults(
    clips: Sequence[Clip], measures: Sequence[Measures], embeddings: Sequence[Wave], rate: int
) -> tuple[list[ClipWarning], list[str]]:
    """Also return notes on the corpus. A group with few clips has no statistics of its own."""
    by_speaker, faults, notes = defaultdict(list), list[ClipWarning](), list[str]()
    for index, clip in enumerate(clips):
        by_speaker[clip.row.speaker, clip.row.style].append(index)
    table, vectors = np.array(measures), np.array(embeddings)
    rare = []
    for names, indices in by_speaker.items():
        members = np.array(indices)
        if len(members) < MIN_CLIPS_FOR_STATISTICS:
            rare.append(" ".join(filter(None, names)))
            faults += _outliers(clips, table, members, reference=np.arange(len(clips)))
            continue
        conditions = find_conditions([clips[index] for index in members], vectors[members], rate)
        faults, notes = faults + conditions.faults, notes + conditions.notes
        for group in (members[group] for group in conditions.groups):
            reference = group if len(group) >= MIN_CLIPS_FOR_STATISTICS else members
            centre, own = np.median(vectors[reference], axis=0), table.copy()
            own[reference, -1] = vectors[reference] @ centre / np.linalg.norm(centre)
            faults += _outliers(clips, own, group, reference=reference)
    if rare:
        notes.append(
            f"The speaker and bandwidth were not checked for {some_of(rare)}, with {TOO_FEW}."
        )
    return faults, notes


def _outliers(
    clips: Sequence[Clip], table: NDArray[np.float64], group: Indices, *, reference: Indices
) -> Iterator[ClipWarning]:
    """`table` holds the measures of all clips, as [clips, measures]."""
    median = np.median(table[reference], axis=0)
    deviation = Measures(*median_abs_deviation(table[reference], scale="normal"))
    for index in group:
        own, offset = Measures(*table[index]), Measures(*(table[index] - median))
        if reason := _wrong_rate(offset):
            yield ClipWarning("sample rate", clips[index].row, reason)
        elif rule := _broken_rule(own, offset, deviation, clips[index].seconds):
            reason = rule.reason.format(abs(getattr(offset, rule.measure)))
            yield ClipWarning(rule.kind, clips[index].row, reason)


def _broken_rule(
    own: Measures, offset: Measures, deviation: Measures, seconds: float
) -> OutlierRule | None:
    for rule in RULES:
        min_offset = max(
            abs(rule.min_offset), rule.min_deviations * getattr(deviation, rule.measure)
        )
        min_offset *= 1.5 if seconds < 1.5 else 1  # the measures of a short clip vary more
        is_outlier = np.sign(rule.min_offset) * getattr(offset, rule.measure) > min_offset
        if is_outlier and rule.applies(own):
            return rule
    return None


def _wrong_rate(offset: Measures) -> str:
    """A wrong rate changes the pitch, the pace and the timbre together."""
    is_shifted = min(abs(offset.pitch), abs(offset.pace)) > WRONG_RATE_SEMITONES
    if not (is_shifted and offset.pitch * offset.pace > 0 and offset.similarity < -0.1):
        return ""
    change = "higher and faster" if offset.pitch > 0 else "lower and slower"
    return f"is much {change} than usual, so its header may state a wrong sample rate"


def _band_floors(wave: Wave, rate: int) -> Iterator[float]:
    size = round(SPECTRUM_SECONDS * rate)
    padded = np.pad(wave, (0, max(size - len(wave), 0)))
    hz, _, power = spectrogram(padded, rate, "hann", size, size // 2)
    loud = np.percentile(power.sum(axis=0), 95) + 1e-20
    for low, high in (HUM_HZ, HISS_HZ):
        floor = np.percentile(power[(low <= hz) & (hz < high)].sum(axis=0), 5) / loud
        yield max(10 * float(np.log10(floor + 1e-12)), -MAX_RANGE_DB)


def _levels(wave: Wave, size: int, *, tail: bool = True) -> Wave:
    whole = wave if tail or len(wave) < size else wave[len(wave) % size :]
    level = 10 * np.log10(block_power(whole, size) + 1e-12)
    return (level - np.percentile(level, 95)).clip(min=-MAX_RANGE_DB)

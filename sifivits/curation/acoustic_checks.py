"""Finding the clips whose sound is unlike that of the same speaker's other clips.

A rare bandwidth is a fault of its clips. A frequent one is a fact about the corpus, and its clips
are compared only with each other.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import spectrogram
from scipy.stats import median_abs_deviation

from sifivits.audio.levels import Wave, block_power
from sifivits.config.schema import AudioConfig
from sifivits.curation import diarization
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning
from sifivits.metrics.speaker import SpeakerEncoder
from sifivits.utils.errors import counted, some_of
from sifivits.utils.hub import best_device
from sifivits.utils.terminal import track

MIN_CLIPS_FOR_STATISTICS = 8
MIN_CLIPS_OF_A_SPEAKER = 3  # fewer are judged as single outliers, which may have another cause
GAP_OCTAVES, NARROW_OCTAVES, RARE_CLIPS, RARE_SHARE = 0.25, 0.4, 2, 0.03  # of the bandwidth
WRONG_RATES = (5.5, 7, 12, 17.5)  # semitones from 16 kHz to 22.05, 24, 32 and 44.1 kHz
MIN_SHIFT, MIN_SIMILARITY_GAIN = 2, 0.08  # of a clip with a wrong rate. The shift is in semitones
EMBEDDING_SECONDS = 2  # the embedding of a shorter clip tells more of its words than of its speaker
MAX_STEP, MAX_GLIDE = 5, 80  # semitones that a voice can move at once, and in a second
FRAME_SECONDS, EDGE_SECONDS, SPECTRUM_SECONDS, DECAY_FRAMES = 0.01, 0.005, 0.046, 6
HUM_HZ, HISS_HZ = (30, 130), (2000, 4000)
MAX_RANGE_DB = 60  # a lower noise floor is not heard, so its differences do not count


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
    jumps: float
    similarity: float = 1.0  # to the speaker's other clips
    missing_khz: float = 0.0  # of the usual bandwidth, if the clip's own is rare


class MeasuredClip(NamedTuple):
    clip: Clip
    measures: Measures
    embedding: Wave


class OutlierRule(NamedTuple):
    kind: str
    measure: str
    min_offset: float  # from the median. Its sign is the bad direction
    reason: str
    applies: Callable[[Measures], bool] = lambda _: True
    min_deviations: float = 3.5  # robust standard deviations from the median


CUT_START, CUT_END = "starts in the middle of a sound", "ends in the middle of a sound"
WHISPERED, ECHO = "is hardly voiced, so it may be whispered", "has strong reverberation"
# A clip gets the first rule that fits, because one fault also moves the later measures. For
# example, loud noise covers the high frequencies, and a narrow band changes the speaker's timbre.
RULES = [
    OutlierRule("whisper", "voiced", -0.45, WHISPERED, lambda x: x.voiced < 0.3),
    # Unlike noise, an echo is not there before the first word.
    OutlierRule("reverberation", "decay", -9, ECHO, lambda x: x.start < x.noise - 3),
    OutlierRule("noise", "noise", 12, "has {:.0f} dB more noise or echo than usual"),
    OutlierRule("noise", "hum", 14, "has {:.0f} dB more hum or rumble than usual"),
    OutlierRule("noise", "hiss", 14, "has {:.0f} dB more hiss than usual"),
    OutlierRule("reverberation", "decay", -9, f"{ECHO}, or a sound behind it"),
    OutlierRule("speaker", "similarity", -0.4, "sounds like another speaker"),
    OutlierRule("bandwidth", "missing_khz", 0.1, "has {:.1f} kHz less bandwidth than usual"),
    OutlierRule("cut off", "end", 18, CUT_END, lambda x: x.end > -20),
    OutlierRule("cut off", "start", 18, CUT_START, lambda x: x.start > -20),
    # The edges of tightly trimmed clips vary much, but an edge at full level is always a cut.
    OutlierRule("cut off", "end", 12, CUT_END, lambda x: x.end > -6, min_deviations=0),
    OutlierRule("cut off", "start", 12, CUT_START, lambda x: x.start > -6, min_deviations=0),
    OutlierRule("speaker", "similarity", -0.17, "sounds like another speaker or microphone"),
    OutlierRule("pitch", "jumps", 0.2, "has F0 tracking errors, or a very creaky voice"),
]


class AcousticCheck:
    """Collects the faults of single clips, and notes on the corpus as a whole."""

    def __init__(self, clips: Sequence[Clip], audio: AudioConfig) -> None:
        self.faults, self.notes = list[ClipWarning](), list[str]()
        self._audio, self._encoder = audio, SpeakerEncoder(device=best_device())
        by_speaker, small = defaultdict(list), []
        for clip in track(clips, "Measuring"):
            measured = MeasuredClip(clip, _measure(clip, audio), self._embed(clip))
            by_speaker[clip.row.speaker, clip.row.style].append(measured)
        for names, own in by_speaker.items():
            if len(own) >= MIN_CLIPS_FOR_STATISTICS:
                self._judge_by_bandwidth(self._of_main_speaker(self._with_right_rate(own)))
            else:
                small.append(" ".join(filter(None, names)))
                self._judge(own, reference=[*itertools.chain(*by_speaker.values())])
        if small:
            self.notes.append(
                f"The speaker, bandwidth and sample rate were not checked for {some_of(small)}, "
                f"with under {MIN_CLIPS_FOR_STATISTICS} clips."
            )

    def _with_right_rate(self, clips: list[MeasuredClip]) -> list[MeasuredClip]:
        """A wrong rate moves the pitch and the pace together, but so does an excited speaker.

        The proof is that the clip sounds much more like its speaker at a corrected rate.
        """
        centre, right = _centre(clips), []
        usual = np.median([x.embedding @ centre for x in clips])
        shifts = np.array([(x.measures.pitch + x.measures.pace) / 2 for x in clips])
        for own, shift in zip(clips, shifts - np.median(shifts), strict=True):
            similarity, is_high = own.embedding @ centre, shift > 0
            needed = similarity + max(MIN_SIMILARITY_GAIN, (usual - similarity) / 2)
            tried = (self._embed(own.clip, -x if is_high else x) @ centre for x in WRONG_RATES)
            if needed < usual and abs(shift) > MIN_SHIFT and max(tried) > needed:
                change = "high and fast" if is_high else "low and slow"
                reason = f"is far too {change}, so its header may state a wrong sample rate"
                self.faults.append(ClipWarning("sample rate", own.clip.row, reason))
            else:
                right.append(own)
        return right

    def _of_main_speaker(self, clips: list[MeasuredClip]) -> list[MeasuredClip]:
        name = clips[0].clip.row.speaker
        main, *others = speakers = _by_speaker(clips, diarization.OTHER_SPEAKER)
        for number, own in enumerate(others, start=2):
            reason = f"is by speaker {number} of {len(speakers)} under the name {name!r}"
            self.faults += [ClipWarning("speaker", x.clip.row, reason) for x in own]
        if others:
            self.notes.append(
                f"{len(speakers)} speakers have the name {name!r}. {_places(speakers)} "
                "To keep them all, give each a name in a speaker column."
            )
        elif len(sounds := _by_speaker(clips, diarization.MAYBE_OTHER_SPEAKER)) > 1:
            self.notes.append(
                f"The clips of {name!r} have {len(sounds)} different sounds, which may be "
                f"speakers, styles or microphones. Listen to a clip of each. {_places(sounds)}"
            )
        return main

    def _judge_by_bandwidth(self, clips: list[MeasuredClip]) -> None:
        clips = sorted(clips, key=lambda x: x.clip.stats.bandwidth)
        khz = np.minimum([x.clip.stats.bandwidth for x in clips], self._audio.sample_rate / 2) / 1e3
        gaps, sizes = np.flatnonzero(np.diff(np.log2(khz)) > GAP_OCTAVES) + 1, []
        for start, end in itertools.pairwise([0, *gaps, len(clips)]):
            group, own, usual = clips[start:end], np.median(khz[start:end]), np.median(khz)
            is_rare = end <= max(RARE_CLIPS, RARE_SHARE * len(clips))
            missing = usual - own if is_rare and np.log2(usual / own) > NARROW_OCTAVES else 0
            reference = clips if missing or len(group) < MIN_CLIPS_FOR_STATISTICS else group
            self._judge(group, reference=reference, missing_khz=missing, is_one_speaker=True)
            if len(group) > RARE_CLIPS and not missing:
                sizes.append(f"{len(group)} reach {own:.1f} kHz")
        if len(sizes) > 1:
            self.notes.append(
                f"The clips of {clips[0].clip.row.speaker!r} have several bandwidths: "
                f"{some_of(sizes)}. They can all be used, but some sentences of the voice may then "
                "sound duller than others."
            )

    def _judge(
        self,
        group: list[MeasuredClip],
        *,
        reference: list[MeasuredClip],
        missing_khz: float = 0,
        is_one_speaker: bool = False,
    ) -> None:
        # Clips of several speakers have no centre, so that every similarity is 0.
        centre = _centre(reference) if is_one_speaker else np.zeros_like(reference[0].embedding)
        table = [x.measures._replace(similarity=float(x.embedding @ centre)) for x in reference]
        median = Measures(*np.median(table, axis=0))
        deviation = Measures(*median_abs_deviation(table, scale="normal"))
        for clip, measures, embedding in group:
            own = measures._replace(similarity=float(embedding @ centre), missing_khz=missing_khz)
            offset = Measures(*np.subtract(own, median))
            if rule := _broken_rule(own, offset, deviation, clip.seconds):
                reason = rule.reason.format(abs(getattr(offset, rule.measure)))
                self.faults.append(ClipWarning(rule.kind, clip.row, reason))

    def _embed(self, clip: Clip, semitones: float = 0) -> Wave:
        rate = round(self._audio.sample_rate * 2 ** (semitones / 12))
        return np.asarray(self._encoder(read_recording(clip.entry).wave, rate))


def jumped_share(f0: NDArray[np.float32], frame_seconds: float) -> float:
    """The share of voiced frames that a jump takes far from the median. A voice glides there."""
    if not len(frames := np.flatnonzero(f0)):
        return 0
    semitones = 12 * np.log2(f0[frames] / np.median(f0[frames]))
    is_jump = np.abs(np.diff(semitones)) > MAX_STEP + MAX_GLIDE * frame_seconds * np.diff(frames)
    stretches = np.split(semitones, np.flatnonzero(is_jump) + 1)
    return sum(len(x) for x in stretches if abs(np.median(x)) > 9) / len(frames)


def _measure(clip: Clip, audio: AudioConfig) -> Measures:
    wave, f0, stats = read_recording(clip.entry)
    level = _levels(wave, round(FRAME_SECONDS * audio.sample_rate))
    sounding = np.trim_zeros(wave[: round(stats.seconds * audio.sample_rate)])
    edges = _levels(sounding, round(EDGE_SECONDS * audio.sample_rate), tail=False)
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
        pitch=float(12 * np.log2(clip.pitch[1])) if clip.pitch else 0,
        pace=float(12 * np.log2(len(clip.symbols) / stats.speech_seconds)),
        jumps=jumped_share(f0, audio.hop_length / audio.sample_rate),
    )


def _broken_rule(
    own: Measures, offset: Measures, deviation: Measures, seconds: float
) -> OutlierRule | None:
    offset = offset._replace(similarity=offset.similarity * min(seconds / EMBEDDING_SECONDS, 1))
    for rule in RULES:
        min_offset = max(
            abs(rule.min_offset), rule.min_deviations * getattr(deviation, rule.measure)
        )
        min_offset *= 1.5 if seconds < 1.5 else 1  # the measures of a short clip vary more
        is_outlier = np.sign(rule.min_offset) * getattr(offset, rule.measure) > min_offset
        if is_outlier and rule.applies(own):
            return rule
    return None


def _centre(clips: list[MeasuredClip]) -> Wave:
    median = np.median([clip.embedding for clip in clips], axis=0)
    return median / np.linalg.norm(median)


def _by_speaker(clips: list[MeasuredClip], max_similarity: float) -> list[list[MeasuredClip]]:
    """The most frequent speaker comes first."""
    embeddings = np.array([clip.embedding for clip in clips])
    clusters = diarization.cluster_speakers(embeddings, max_similarity)
    labels = diarization.nearest_clusters(embeddings, clusters)
    labels[np.bincount(labels)[labels] < MIN_CLIPS_OF_A_SPEAKER] = 0
    return [list(itertools.compress(clips, labels == label)) for label in np.unique(labels)]


def _places(groups: list[list[MeasuredClip]]) -> str:
    """Name the lines of each group, as in "lines 1 to 8, 12"."""
    sentences = []
    for number, group in enumerate(groups, start=1):
        rows = [x.clip.row for x in group]
        lines = sorted(row.line for row in rows if row.filelist == rows[0].filelist)
        steps = itertools.groupby(enumerate(lines), key=lambda pair: pair[1] - pair[0])
        runs = ([line for _, line in run] for _, run in steps)
        spans = some_of(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
        sentences.append(
            f"Group {number} has {counted(len(rows), 'clip')}, in lines {spans} of "
            f"{rows[0].filelist}."
        )
    return " ".join(sentences)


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

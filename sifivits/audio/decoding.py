"""The one audio decoder. It reads a file completely through FFmpeg, or says why it cannot."""

import contextlib
import functools
import logging
import math
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr

from sifivits.audio.levels import Wave

log = logging.getLogger(__name__)

MIN_RATE, MAX_RATE = 4000, 768_000
SILENT_PEAK = 1e-3  # -60 dB
SAMPLE_BYTES = 4
# A header may promise slightly more than is decoded, because of a codec's delay and padding.
MISSING_SECONDS, MISSING_FRACTION = 0.15, 0.001
PROBED_SECONDS, STEP_SECONDS, STEP_DB, SPEECH_SHARE = 600, 0.06, 6, 0.6  # to choose a track
# FFmpeg reads these formats' lengths from their headers. For others, it may only estimate them.
FORMATS_WITH_LENGTH = {"flac", "aiff", "caf", "mov"}
PLACEHOLDER_SIZE = 2**31 - 2**12  # a WAV that was written to a pipe claims at least this size
# How libsndfile's log reports a WAV whose header states more data than the file has.
SHORT_DATA_CHUNK = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)


class UnusableAudioError(Exception):
    """The message is printed after the file's path, so it has no subject: "is silent"."""


class UnreadableError(UnusableAudioError):
    """The system could not read the file, which may work the next time."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"cannot be read ({error.strerror})")


class TooLongError(UnusableAudioError):
    def __init__(self, seconds: str) -> None:
        super().__init__(f"lasts {seconds} s; split it")


class Decoded(NamedTuple):
    channels: Wave  # [samples, channels]
    sample_rate: int


class Mono(NamedTuple):
    wave: Wave  # [samples]
    peak: float  # of the original channels


class SpooledWave:
    """A long recording in a temporary file, so that memory does not grow with its length."""

    def __init__(self, blocks: Iterable[Wave]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115, because it lives as long as this object
        weakref.finalize(self, self._file.close)
        self.samples, total, self.lowest, self.highest = 0, 0.0, 0.0, 0.0
        for block in blocks:
            self._file.write(block.astype(np.float32).tobytes())
            self.samples, total = self.samples + len(block), total + block.sum(dtype=np.float64)
            self.lowest = min(self.lowest, float(block.min(initial=0)))
            self.highest = max(self.highest, float(block.max(initial=0)))
        self.mean = float(total / max(self.samples, 1))

    def read(self, start: int, stop: int) -> Wave:
        """The result is shorter if `stop` is past the end."""
        self._file.seek(SAMPLE_BYTES * start)
        return np.frombuffer(self._file.read(SAMPLE_BYTES * (stop - start)), np.float32)

    def excerpts(self, count: int, size: int) -> Wave:
        """Join `count` evenly spread parts of `size` samples. A shorter wave is returned whole."""
        if self.samples <= count * size:
            return self.read(0, self.samples)
        starts = np.linspace(0, self.samples - size, count).astype(int).tolist()
        return np.concatenate([self.read(start, start + size) for start in starts])


def decode(path: Path, max_seconds: float) -> Decoded:
    blocks = list(_blocks(path, max_seconds))
    return Decoded(np.concatenate([block.channels for block in blocks]), blocks[0].sample_rate)


def decode_mono(path: Path, max_seconds: float) -> tuple[Wave, int]:
    channels, rate = decode(path, max_seconds)
    return mix_to_mono(channels).wave, rate


def stream_mono(path: Path, sample_rate: int, max_seconds: float = math.inf) -> Iterator[Wave]:
    """Mix and resample block by block. Some faults of a file show only at its end."""
    resampler, peak, mixed_peak, count = None, 0.0, np.float32(0), 1
    for channels, rate in _blocks(path, max_seconds):
        resampler = resampler or soxr.ResampleStream(rate, sample_rate, 1)
        mixed = channels.mean(axis=1)
        yield resampler.resample_chunk(mixed)
        peak, count = max(peak, float(np.abs(channels).max())), channels.shape[1]
        mixed_peak = np.maximum(mixed_peak, np.abs(mixed).max())  # this keeps a NaN
    if resampler is not None:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
    _checked(np.array([mixed_peak]), peak, count)


def mix_to_mono(channels: Wave) -> Mono:
    peak = float(np.abs(channels).max(initial=0))
    return _checked(channels.mean(axis=1), peak, channels.shape[1])


def stated_seconds(path: Path) -> float | None:
    """The length that the header states, which is known without decoding."""
    with _open(path) as (_, stated):
        return stated


def sample_rate_of(path: Path) -> int:
    return next(_blocks(path, math.inf)).sample_rate


def _checked(wave: Wave, peak: float, channel_count: int) -> Mono:
    if not len(wave):
        raise UnusableAudioError("has no samples")
    if not np.isfinite(wave).all():
        raise UnusableAudioError("has samples that are not finite numbers")
    if peak < SILENT_PEAK:
        raise UnusableAudioError("is silent")
    if np.abs(wave).max() < 0.05 * peak / channel_count:
        raise UnusableAudioError("has channels that cancel when mixed; keep only one channel")
    return Mono(wave, peak)


def _blocks(path: Path, max_seconds: float, track: int | None = None) -> Iterator[Decoded]:
    import av

    with _open(path, track or 0) as (container, stated):
        if track is None and (tracks := len(container.streams.audio)) > 1:
            track = _speech_track(path, tracks, path.stat().st_mtime_ns)
            yield from _blocks(path, max_seconds, track)
            return
        if stated is not None and stated > max_seconds + MISSING_SECONDS:
            raise TooLongError(f"{stated:.1f}")
        to_float, seconds, first = av.AudioResampler("flt"), 0.0, None
        for frame in container.decode(audio=track or 0):
            form = (frame.sample_rate, frame.layout.nb_channels)
            if form != (first := first or form):
                raise UnusableAudioError("changes its sample rate or channels; save it as one WAV")
            rate, count = form
            _check_rate(rate)
            for converted in to_float.resample(frame):
                samples = np.asarray(converted.to_ndarray(), np.float32)
                yield Decoded(samples.reshape(-1, count), rate)
            if (seconds := seconds + frame.samples / rate) > max_seconds + MISSING_SECONDS:
                raise TooLongError(f"over {max_seconds:g}")
    if not seconds:
        raise UnusableAudioError("has no samples")
    if stated is not None and stated - seconds > MISSING_SECONDS + MISSING_FRACTION * stated:
        raise _truncated(seconds / stated)


@functools.lru_cache(maxsize=64)
def _speech_track(path: Path, tracks: int, _modified: int) -> int:
    """The first track that has about as much speech as any other."""
    steps = [_level_steps(path, track) for track in range(tracks)]
    track = next(i for i, count in enumerate(steps) if count >= SPEECH_SHARE * max(steps))
    log.info("%s has %d audio tracks. Number %d is used.", path, tracks, track + 1)
    return track


def _level_steps(path: Path, track: int) -> int:
    """Count the quick changes of level. Speech has many, and silence, hiss and music have few."""
    powers, times = [], [0.0]
    try:
        for channels, rate in _blocks(path, math.inf, track):
            powers.append(float(channels.var()))
            times.append(times[-1] + len(channels) / rate)
            if times[-1] > PROBED_SECONDS:
                break
    except UnusableAudioError:
        return 0  # if this track is still chosen, reading it raises the same error
    energy = np.cumsum([0, *(np.diff(times) * powers)])
    power = np.diff(np.interp(np.arange(0, times[-1], STEP_SECONDS), times, energy)) / STEP_SECONDS
    level = 10 * np.log10(power.clip(min=SILENT_PEAK**2 / 100))
    return int(np.sum(np.abs(np.diff(level)) > STEP_DB))


@contextlib.contextmanager
def _open(path: Path, track: int = 0) -> Iterator[tuple[Any, float | None]]:
    """Yield the container, and its length in seconds if its header reliably states one."""
    import av  # only here, because loader workers do not need it

    try:
        with path.open("rb") as file:
            start = _check_wav_size(file)
            with open_container(file) as container:
                if not container.streams.audio:
                    raise UnusableAudioError("has no audio track")
                yield container, _stated_seconds(container, track, start)
    except av.FFmpegError as error:
        cause = str(error.strerror).rstrip(".")
        raise UnusableAudioError(f"cannot be decoded ({cause}); save it as WAV or FLAC") from error
    except OSError as error:
        raise UnreadableError(error) from error


def open_container(file: BinaryIO) -> Any:
    """No protocol is allowed, so that a playlist cannot make FFmpeg open files or URLs."""
    import av

    options = {"protocol_whitelist": "none"}
    return av.open(file, "r", container_options=options, metadata_errors="ignore")


def _stated_seconds(container: Any, track: int, start: bytes) -> float | None:
    stream, name = container.streams.audio[track], container.format.name.partition(",")[0]
    if stream.codec_context is not None and stream.codec_context.sample_rate:
        _check_rate(stream.codec_context.sample_rate)
    has_frame_count = name == "mp3" and (b"Xing" in start or b"Info" in start)
    is_pcm = stream.codec_context is not None and stream.codec_context.name.startswith("pcm_")
    if stream.duration and (name in FORMATS_WITH_LENGTH or has_frame_count or is_pcm):
        return float(stream.duration * stream.time_base)
    return None


def _check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnusableAudioError(f"states a sample rate of {rate} Hz; fix its header")


def _check_wav_size(file: BinaryIO) -> bytes:
    """FFmpeg takes a truncated WAV for a shorter one. Return the start of the file."""
    start = file.read(4096)
    if start[:4] == b"RIFF":
        file.seek(0)
        with contextlib.suppress(soundfile.LibsndfileError):  # FFmpeg knows more codecs
            if sizes := SHORT_DATA_CHUNK.search(soundfile.info(file).extra_info):
                stated, found = map(int, sizes.groups())
                if found < 0.99 * stated and stated < PLACEHOLDER_SIZE:
                    raise _truncated(found / stated)
    file.seek(0)
    return start


def _truncated(fraction: float) -> UnusableAudioError:
    return UnusableAudioError(
        f"is truncated: it has {fraction:.0%} of the audio that its header states; copy it again"
    )

"""Encoding audio through FFmpeg, block by block, for compressed files and for streams."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from sifivits.audio.levels import limit_peaks

SOFTWARE = "sifivits"  # a tag in each file, by which an earlier output differs from a recording
LOSSY_CEILING = 0.68  # a lossy codec can overshoot the peaks of loud speech by 3 dB


class Codec(NamedTuple):
    container: str
    name: str
    media_type: str
    bit_rate: int | None = None  # None if it is lossless


CODECS = {
    "mp3": Codec("mp3", "libmp3lame", "audio/mpeg", 96_000),
    "opus": Codec("ogg", "libopus", "audio/ogg", 48_000),
    "aac": Codec("adts", "aac", "audio/aac", 80_000),
    "m4a": Codec("ipod", "aac", "audio/mp4", 80_000),
    "flac": Codec("flac", "flac", "audio/flac"),
    "wav": Codec("wav", "pcm_s16le", "audio/wav"),
    "pcm": Codec("s16le", "pcm_s16le", "audio/pcm"),
}


class Encoder:
    """If the codec lacks `sample_rate`, it gets its next higher rate, or else its highest."""

    def __init__(self, file: Any, form: str, sample_rate: int) -> None:
        import av

        self._codec, self._rate, self._samples = CODECS[form], sample_rate, 0
        # Each block is written at once. An Ogg page would otherwise wait for a second of audio.
        options = {"flush_packets": "1"} | ({"page_duration": "100000"} if form == "opus" else {})
        opened = av.open(file, "w", self._codec.container, container_options=options)
        self._container = cast(Any, opened)
        if self._codec.bit_rate:  # simple readers of WAV expect the samples at byte 44
            self._container.metadata["comment"] = SOFTWARE
        else:
            self._container.flags |= cast(int, av.container.Flags.bitexact.value)
        rates = av.Codec(self._codec.name, "w").audio_rates or [sample_rate]
        rate = min((rate for rate in rates if rate >= sample_rate), default=max(rates))
        self._stream = self._container.add_stream(self._codec.name, rate, layout="mono")
        if self._codec.bit_rate:
            self._stream.bit_rate = min(self._codec.bit_rate, 4 * rate)

    def write(self, wave: NDArray[np.floating]) -> None:
        import av

        if not len(wave):
            return
        samples = limit_peaks(wave, self._rate, LOSSY_CEILING) if self._codec.bit_rate else wave
        frame = av.AudioFrame.from_ndarray(np.array([samples], np.float32), "flt", "mono")
        frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
        frame.pts, self._samples = self._samples, self._samples + len(wave)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()


def has_own_tag(path: Path) -> bool:
    import av

    options = {"protocol_whitelist": "none"}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
        ):
            tags = [container.metadata, *(stream.metadata for stream in container.streams)]
            return any(each.get("comment") == SOFTWARE for each in tags)
    except (av.FFmpegError, OSError):
        return False

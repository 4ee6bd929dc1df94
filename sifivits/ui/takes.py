"""A take is one result on the page. Its label and its file name say how it was made."""

import hashlib
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import regex

from sifivits.inference.speech import Speech

# A label leaves out a setting that has this value.
NEUTRAL = {"pitch": 0, "formant": 0, "intonation": 1, "speed": 1, "retake": [], "style_strength": 1}
# With the hash, these stay below the 255 bytes that file systems allow for a name.
VOICE_BYTES, SETTINGS_BYTES, CONTENT_BYTES = 50, 120, 40


class Take(NamedTuple):
    speech: Speech
    voice: str  # the checkpoint's label
    speaker: str
    options: Mapping[str, Any]
    upload: str = ""  # the name of the recording or the score

    @property
    def settings(self) -> list[str]:
        shift = self.speech.pitch_shift
        changed = [
            f"{key.removeprefix('style_')} {value}"
            for key, value in self.options.items()
            if value not in (None, NEUTRAL.get(key))
        ]
        return [self.speaker, *([] if shift is None else [f"shift {shift:+.1f}"]), *changed]

    @property
    def label(self) -> str:
        return f"{self.voice}: {', '.join(self.settings)}"

    @property
    def file_name(self) -> str:
        """The hash separates takes that differ only in markup, or in a part that is cut off."""
        voice = _slug(str(PurePosixPath(self.voice).with_suffix("")))[-VOICE_BYTES:]
        settings = _slug(" ".join(self.settings))[:SETTINGS_BYTES]
        words = " ".join(word.text for word in self.speech.words)  # free of the text's markup
        content = _slug(self.upload or words)[:CONTENT_BYTES]
        parts = (part.decode(errors="ignore").strip("_.-") for part in (voice, settings, content))
        digest = hashlib.sha256(self.speech.audio.tobytes()).hexdigest()[:6]
        return "_".join([*filter(None, parts), digest]) + ".wav"


def _slug(text: str) -> bytes:
    """Keep the letters and marks of any script, and the signs and points of numbers."""
    return "_".join(regex.findall(r"(?:\w|[-.](?=\d))+", text)).encode()

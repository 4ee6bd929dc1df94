"""`Voice`, the Python API for synthesis, voice conversion and forced alignment."""

import functools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sifivits.checkpoint.builtin import voice_path
from sifivits.config.keys import with_values
from sifivits.config.schema import DEFAULT_NOISE_SCALE
from sifivits.controls import NO_CONTROLS, as_row
from sifivits.inference.backends import load_backend
from sifivits.inference.backends.base import Backend, SynthesisOptions
from sifivits.inference.backends.onnx import OnnxBackend
from sifivits.inference.f0_curve import F0Source
from sifivits.inference.mastering import master
from sifivits.inference.options import (
    Speaker,
    SpeakerWeights,
    check_ranges,
    parse_speaker,
    parse_style,
)
from sifivits.inference.prosody import FORMAT_VERSION, Pauses, Prosody
from sifivits.inference.speech import Location, Speech, concatenate
from sifivits.inference.synthesis import Chunk, SynthesisSession
from sifivits.text.dictionary import extend_dictionary
from sifivits.text.segments import TextSegment, split_text
from sifivits.text.tokenizer import Tokenizer, token_sequences
from sifivits.text.words import Word, words_of
from sifivits.utils.errors import UserError

if TYPE_CHECKING:
    from sifivits.inference.reference_audio import AudioSource, ReferenceAudio

log = logging.getLogger(__name__)

MAX_HOURS_IN_MEMORY = 3


class Voice:
    """A trained voice. Create one with `Voice.load`."""

    def __init__(
        self,
        backend: Backend,
        *,
        device: str = "cpu",
        dictionary: Location | None = None,
        context_model: Location | None = None,
        skip_unknown: bool = False,
        normalize: bool | None = None,
    ) -> None:
        voice, config = backend.voice, backend.voice.config
        if normalize is not None:
            config = with_values(config, {"data.normalize": normalize})
        if context_model is not None:
            if config.data.context_model is None:
                raise UserError(
                    "context_model: this voice has no contextual features (BERT features). "
                    "Leave the option out."
                )
            config = with_values(config, {"data.context_model": os.fspath(context_model)})
        added = None if dictionary is None else Path(dictionary)
        entries = extend_dictionary(voice.dictionary, added, config.data)
        self._backend = backend
        self._reading = voice.model_copy(update={"config": config, "dictionary": entries})
        self._tokenizer, self._device = (
            self._reading.tokenizer(device, skip_unknown=skip_unknown),
            device,
        )
        self.styles = config.model.styles or ()
        self.speakers = tuple(voice.speakers)
        self.sample_rate = config.audio.sample_rate
        self.frame_seconds = config.audio.hop_length / self.sample_rate
        self.language, self.languages = config.data.language, self._tokenizer.languages

    @classmethod
    def load(
        cls,
        path: Location,
        *,
        device: str = "cpu",
        dictionary: Location | None = None,
        context_model: Location | None = None,
        skip_unknown: bool = False,
        normalize: bool | None = None,
    ) -> "Voice":
        """Load `builtin:en`, a `.pth`, the newest checkpoint of a run, or an exported `.onnx`.

        Args:
            dictionary: A pronunciation dictionary whose entries are added to those of the voice.
            context_model: The new location of the voice's BERT model, if the model has moved.
            skip_unknown: Leave out a word that the voice cannot speak. By default, it is an error.
            normalize: Whether numbers, abbreviations and markup are read as words. The default is
                the voice's `data.normalize`.
        """
        backend = load_backend(voice_path(path), device)
        return cls(
            backend,
            device=device,
            dictionary=dictionary,
            context_model=context_model,
            skip_unknown=skip_unknown,
            normalize=normalize,
        )

    def say(
        self,
        text: str | Prosody,
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        speed: float = 1.0,
        seed: int | None = None,
        noise: float = DEFAULT_NOISE_SCALE,
        language: str | None = None,
        intonation: float = 1.0,
        style: str | None = None,
        style_strength: float = 1.0,
        sentence_pause: float | None = None,
        paragraph_pause: float | None = None,
        sample_rate: int | None = None,
        loudness: float | None = None,
    ) -> Speech:
        """Speak plain text or SSML, or a `Prosody` with its stored timing and pitch.

        Args:
            speaker: A name from `speakers`, its index, or weights by name to blend. The default is
                the first speaker.
            pitch: A shift in semitones.
            speed: 2 is twice as fast.
            seed: The same seed gives the same audio. Without a seed, each call differs.
            noise: How much the speech varies. 0 turns off every random input.
            language: One of `languages`. The default is `language`.
            intonation: Scales the pitch movement. 0 is a monotone, and 2 doubles the movement.
            style: One of `styles`. The default is the first.
            style_strength: 0 is the default style, 1 is `style`, and 2 exaggerates it.
            sentence_pause: The silence between sentences, in seconds at normal speed.
            paragraph_pause: The silence between paragraphs. A heading gets 1.4 times as much.
            sample_rate: The rate of the result. The default is the voice's own.
            loudness: The loudness of the result in LUFS. A limiter keeps it from clipping.
        """
        check_ranges(sample_rate=sample_rate, loudness=loudness)
        if not isinstance(text, str | Prosody):
            raise UserError("`say` takes one text. Join the strings, or pass them to `stream`.")
        options = SynthesisOptions(
            semitones=pitch,
            speed=speed,
            noise=noise,
            seed=seed,
            style=parse_style(style, self.styles),
            style_strength=style_strength,
        )
        pauses = _pauses(text, sentence_pause, paragraph_pause)
        chunks = []
        for chunk in self._synthesize(text, options, speaker, language, intonation, pauses):
            if chunk.speech.start > 3600 * MAX_HOURS_IN_MEMORY:
                raise UserError(
                    f"The speech lasts over {MAX_HOURS_IN_MEMORY} hours, which is too long to keep "
                    "in memory. Split the text, or stream it without saving its prosody."
                )
            chunks.append(chunk)
        prosody = Prosody(
            format_version=text.format_version if isinstance(text, Prosody) else FORMAT_VERSION,
            pauses=pauses and pauses.at_speed(speed),
            text=text.text if isinstance(text, Prosody) else text,
            language=language or (text.language if isinstance(text, Prosody) else None),
            phrases=[chunk.phrase for chunk in chunks if chunk.phrase],
        )
        [speech] = master([concatenate(chunk.speech for chunk in chunks)], sample_rate, loudness)
        return replace(speech, prosody=prosody)

    def stream(
        self,
        text: str | Iterable[str] | Prosody,
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        speed: float = 1.0,
        seed: int | None = None,
        noise: float = DEFAULT_NOISE_SCALE,
        language: str | None = None,
        intonation: float = 1.0,
        style: str | None = None,
        style_strength: float = 1.0,
        sentence_pause: float | None = None,
        paragraph_pause: float | None = None,
        sample_rate: int | None = None,
        loudness: float | None = None,
        check_first: bool = False,
    ) -> Iterator[Speech]:
        """Like `say`, but yield one sentence at a time. The text may arrive in parts.

        Args:
            check_first: Read the whole text now, so that its mistakes show before any audio.
        """
        check_ranges(sample_rate=sample_rate, loudness=loudness)
        options = SynthesisOptions(
            semitones=pitch,
            speed=speed,
            noise=noise,
            seed=seed,
            style=parse_style(style, self.styles),
            style_strength=style_strength,
        )
        pauses = _pauses(text, sentence_pause, paragraph_pause)
        chunks = self._synthesize(
            text, options, speaker, language, intonation, pauses, check_first=check_first
        )
        return master((chunk.speech for chunk in chunks), sample_rate, loudness)

    def read(self, text: str, *, language: str | None = None) -> list[Word]:
        """Return the symbols that a text becomes, word by word."""
        sentences = (self._tokenizer.phonemize(x, language) for x in self._segments(text, language))
        return [
            word for sentence in sentences for word in words_of(sentence, self._tokenizer.symbols)
        ]

    def normalize(self, text: str, *, language: str | None = None) -> str:
        """Return the words that the voice says for a text."""
        return " ".join(
            self._tokenizer.normalize(x, language) for x in self._segments(text, language)
        )

    def prosody_of(
        self,
        recording: "AudioSource",
        text: str,
        *,
        source: Speaker | None = None,
        language: str | None = None,
    ) -> Prosody:
        """Extract the timing and pitch of a recording of `text` by forced alignment, for `say`.

        Args:
            recording: The reference audio: a file, a `Speech`, or `(samples, sample_rate)`.
            source: The source speaker. For a speaker who was not in training, choose the most
                similar one. The default is the speaker who is nearest in pitch.
        """
        parts = list(self._tokenizer.split(text, language))
        markups = (
            markup for part in parts if isinstance(part, TextSegment) for markup in part.markup
        )
        if any(markup.semitones or markup.rate != 1 for markup in markups):
            raise UserError("<prosody> does nothing when a recording is followed. Leave it out.")
        reference = self._load_reference(recording, source)
        from sifivits.inference.forced_alignment import align_reference

        sequences = token_sequences(self._tokenizer.tokenize(parts, language))
        return Prosody(text=text, language=language, phrases=align_reference(reference, sequences))

    def convert(
        self,
        recording: "AudioSource",
        *,
        source: Speaker | None = None,
        target: Speaker | None = None,
        pitch: float | None = None,
        f0_factor: float | None = None,
    ) -> Speech:
        """Convert a recording to another speaker's voice (voice conversion).

        Args:
            recording: The reference audio: a file, a `Speech`, or `(samples, sample_rate)`.
            source: The source speaker. The default is the speaker who is nearest in pitch.
            target: A speaker or a blend, as for `say`. The default is the source speaker.
            pitch: A shift in semitones. Without it or `f0_factor`, the recording's median F0 moves
                to the median F0 of the target speaker.
            f0_factor: The shift as a factor of F0, instead of `pitch`.
        """
        options = {"source": source, "target": target}
        return concatenate(
            self.convert_stream(recording, **options, pitch=pitch, f0_factor=f0_factor)
        )

    def convert_stream(
        self,
        recording: "AudioSource",
        *,
        source: Speaker | None = None,
        target: Speaker | None = None,
        pitch: float | None = None,
        f0_factor: float | None = None,
    ) -> Iterator[Speech]:
        """Like `convert`, but yield a few seconds at a time."""
        check_ranges(pitch=pitch, f0_factor=f0_factor)
        if f0_factor is not None:
            if pitch is not None:
                raise UserError("pitch and f0_factor both set the pitch. Give only one.")
            pitch = 12 * math.log2(f0_factor)
        weights, reference = self._speaker_weights(target), self._load_reference(recording, source)
        from sifivits.inference.voice_conversion import convert

        return convert(reference, reference.speaker if weights is None else weights, pitch)

    def resynthesize(
        self,
        recording: "AudioSource",
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        f0: F0Source | None = None,
    ) -> Speech:
        """Pass a recording through the posterior encoder and the vocoder (copy synthesis).

        Args:
            recording: A file, a `Speech`, or `(samples, sample_rate)`.
            speaker: The default is the speaker who is nearest in pitch.
            pitch: A shift in semitones. It also applies to `f0`.
            f0: A file or an array that replaces the recording's F0. It has rows of seconds and Hz,
                or one value in Hz for each frame. 0 means unvoiced.
        """
        return concatenate(self.resynthesize_stream(recording, speaker=speaker, pitch=pitch, f0=f0))

    def resynthesize_stream(
        self,
        recording: "AudioSource",
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        f0: F0Source | None = None,
    ) -> Iterator[Speech]:
        """Like `resynthesize`, but yield a few seconds at a time."""
        check_ranges(pitch=pitch)
        reference = self._load_reference(recording, speaker)
        from sifivits.inference.voice_conversion import resynthesize

        return resynthesize(reference, f0, pitch)

    def _synthesize(
        self,
        text: str | Iterable[str] | Prosody,
        options: SynthesisOptions,
        speaker: Speaker | None,
        language: str | None,
        intonation: float,
        pauses: Pauses | None,
        *,
        check_first: bool = False,
    ) -> Iterator[Chunk]:
        check_ranges(pitch=options.semitones, speed=options.speed, intonation=intonation)
        check_ranges(noise=options.noise, seed=options.seed, style_strength=options.style_strength)
        if options.style_strength != 1 and not options.style and self.styles:
            log.info("style_strength changes only a style other than %s.", self.styles[0])
        options = options._replace(seed=None if options.seed is None else int(options.seed))
        controls, phrases = NO_CONTROLS._replace(intonation=as_row(intonation)), None
        if (weights := self._speaker_weights(speaker)) is not None:
            options = options._replace(speaker=int(weights.argmax()))
            controls = controls._replace(blend=as_row(weights * (weights.max() < 1)))
        is_format_1 = isinstance(text, Prosody) and text.format_version == 1
        if isinstance(text, Prosody):
            language, phrases, text = language or text.language, text.phrases, text.text
        if is_format_1:  # its symbols are those of the text as it is written
            tokenizer, segments = (
                self._literal_tokenizer,
                split_text(text, None, reads_markup=False),
            )
        else:
            tokenizer, segments = self._tokenizer, self._tokenizer.split(text, language)
        sentences = tokenizer.tokenize(segments, tokenizer.language(language))
        session = SynthesisSession(self._backend, options, controls, phrases, pauses)
        return session.chunks(session.checked(sentences) if check_first else sentences)

    def _segments(self, text: str, language: str | None) -> Iterator[TextSegment]:
        return (x for x in self._tokenizer.split(text, language) if isinstance(x, TextSegment))

    @functools.cached_property
    def _literal_tokenizer(self) -> Tokenizer:
        config = with_values(self._reading.config, {"data.normalize": False})
        return self._reading.model_copy(update={"config": config}).tokenizer(
            self._device, skip_unknown=True
        )

    def _speaker_weights(self, speaker: Speaker | None) -> SpeakerWeights | None:
        return None if speaker is None else parse_speaker(speaker, self.speakers)

    def _load_reference(self, recording: "AudioSource", source: Speaker | None) -> "ReferenceAudio":
        if isinstance(self._backend, OnnxBackend):
            raise UserError(
                "An .onnx cannot take reference audio. Use the voice's run folder or a .pth."
            )
        from sifivits.inference.backends.torch import TorchBackend
        from sifivits.inference.reference_audio import load_reference

        assert isinstance(self._backend, TorchBackend)
        return load_reference(self._backend, recording, self._speaker_weights(source))


def _pauses(text: object, sentence: float | None, paragraph: float | None) -> Pauses | None:
    """A prosody file has its own pauses, or none if it follows a recording."""
    check_ranges(sentence_pause=sentence, paragraph_pause=paragraph)
    own = text.pauses if isinstance(text, Prosody) else Pauses()
    if sentence is None and paragraph is None:
        return own
    own = own or Pauses()
    sentence = own.sentence if sentence is None else sentence
    # A paragraph's pause grows with a longer sentence pause, unless it is given too.
    longer = min(own.paragraph + max(sentence - own.sentence, 0), 60)
    return Pauses(sentence=sentence, paragraph=longer if paragraph is None else paragraph)

"""`Voice`, the Python API for synthesis, voice conversion and forced alignment."""

import functools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sifivits.checkpoint.builtin import voice_path
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.config.keys import with_values
from sifivits.config.schema import DEFAULT_NOISE_SCALE
from sifivits.inference.backends import load_backend
from sifivits.inference.backends.base import Backend, SynthesisOptions
from sifivits.inference.backends.onnx import OnnxBackend
from sifivits.inference.f0_curve import F0Source
from sifivits.inference.options import (
    Speaker,
    SpeakerWeights,
    SpeechOptions,
    check_options,
    check_ranges,
    parse_retakes,
    parse_speaker,
    parse_style,
)
from sifivits.inference.postprocessing import master
from sifivits.inference.prosody import Pauses, Prosody
from sifivits.inference.singer import Singer, SongOptions
from sifivits.inference.speech import Location, Speech, concatenate
from sifivits.inference.synthesis import Chunk, SynthesisSession
from sifivits.inference.takes import sentence_texts
from sifivits.text.dictionary import extend_dictionary
from sifivits.text.saved_symbols import with_saved_symbols
from sifivits.text.segments import TextSegment
from sifivits.text.ssml import Break
from sifivits.text.tokenizer import TokenizedSentence, Tokenizer, token_sequences
from sifivits.text.version import frontend_version
from sifivits.text.words import Word, words_of
from sifivits.utils.errors import UserError

if TYPE_CHECKING:
    from sifivits.inference.reference_audio import AudioSource, ReferenceAudio

log = logging.getLogger(__name__)

MAX_HOURS_IN_MEMORY = 3

TextSource = str | Iterable[str] | Prosody


class Voice:
    """A trained voice. Create one with `Voice.load`."""

    def __init__(
        self, backend: Backend, metadata: VoiceMetadata, *, device: str, skip_unknown: bool
    ) -> None:
        """`metadata` is that of the backend, with the user's changes to how text is read."""
        self._backend, self._metadata, self._device = backend, metadata, device
        self._skip_unknown = skip_unknown
        config = metadata.config
        self.styles = config.model.styles or ()
        self.speakers = tuple(metadata.speakers)
        self.sample_rate = config.audio.sample_rate
        self.frame_seconds = config.audio.hop_length / self.sample_rate
        self.language = config.data.language
        self.languages = self._tokenizer.languages if metadata.has_text else ()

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
        """Load `builtin:en`, `hf:OWNER/NAME`, a `.pth`, a run's newest checkpoint, or an `.onnx`.

        Args:
            dictionary: A pronunciation dictionary whose entries are added to those of the voice.
            context_model: The new location of the voice's BERT model, if the model has moved.
            skip_unknown: Leave out a word that the voice cannot speak. By default, it is an error.
            normalize: Whether numbers, abbreviations and markup are read as words. The default is
                the voice's `data.normalize`.
        """
        backend = load_backend(voice_path(path), device)
        config = backend.voice.config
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
        entries = extend_dictionary(backend.voice.dictionary, added, config.data)
        metadata = backend.voice.model_copy(update={"config": config, "dictionary": entries})
        return cls(backend, metadata, device=device, skip_unknown=skip_unknown)

    def say(self, text: str | Prosody, **options: Unpack[SpeechOptions]) -> Speech:
        """Speak plain text or SSML, or a `Prosody` with its stored timing and pitch."""
        if not isinstance(text, str | Prosody):
            raise UserError("`say` takes one text. Join the strings, or pass them to `stream`.")
        chunks = []
        for chunk in self._synthesize(text, options):
            if chunk.speech.start > 3600 * MAX_HOURS_IN_MEMORY:
                raise UserError(
                    f"The speech lasts over {MAX_HOURS_IN_MEMORY} hours, which is too long to keep "
                    "in memory. Split the text, or stream it without saving its prosody."
                )
            chunks.append(chunk)
        given = (
            text if isinstance(text, Prosody) else Prosody(text=text, phrases=[], stretched=True)
        )
        pauses = _pauses(text, options)
        prosody = Prosody(
            literal=given.literal,
            stretched=given.stretched,
            frontend_version=given.frontend_version,
            noise=given.noise,
            pauses=pauses and pauses.at_speed(options.get("speed", 1.0)),
            text=given.text,
            formant=_formant(text, options),
            language=options.get("language") or given.language,
            phrases=[chunk.phrase for chunk in chunks if chunk.phrase],
        )
        whole = concatenate(chunk.speech for chunk in chunks)
        [speech] = master([whole], options.get("sample_rate"), options.get("loudness"))
        return replace(speech, prosody=prosody)

    def stream(
        self, text: TextSource, *, check_first: bool = False, **options: Unpack[SpeechOptions]
    ) -> Iterator[Speech]:
        """Like `say`, but yield one sentence at a time. The text may arrive in parts.

        Args:
            check_first: Read the whole text now, so that its mistakes show before any audio.
        """
        sentences = (x.speech for x in self._synthesize(text, options, check_first=check_first))
        return master(sentences, options.get("sample_rate"), options.get("loudness"))

    def sing(
        self,
        score: Location,
        *,
        lyrics: str | None = None,
        part: str | int | None = None,
        verse: int | None = None,
        transpose: float = 0.0,
        tempo: float | None = None,
        vibrato: float = 1.0,
        **options: Unpack[SpeechOptions],
    ) -> Speech:
        """Sing a MusicXML, MIDI or UST file. The audio starts and ends with the score.

        Args:
            lyrics: Words that replace those of the score, with one syllable for each note.
            part: A part's name, or its number from 1. The default is the first part with lyrics.
            verse: The line of lyrics to sing, from 1. By default, each repeat has the next one.
            transpose: A shift in semitones.
            tempo: Quarter notes per minute at the start. Later tempos change in proportion.
            vibrato: Scales the depth of the vibrato. 0 turns it off.
        """
        song = SongOptions(
            lyrics=lyrics, part=part, verse=verse, transpose=transpose, tempo=tempo, vibrato=vibrato
        )
        singer = Singer(self._metadata, self._tokenizer, self.say)
        return singer.sing(Path(score), song, options)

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

    def sentences(self, text: str, *, language: str | None = None) -> list[str]:
        """Return the sentences of a text, in the order in which `retake` counts them."""
        return list(sentence_texts(self._segments(text, language)))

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
        formant: float = 0.0,
    ) -> Speech:
        """Convert a recording to another speaker's voice (voice conversion).

        Args:
            recording: The reference audio: a file, a `Speech`, or `(samples, sample_rate)`.
            source: The source speaker. The default is the speaker who is nearest in pitch.
            target: A speaker or a blend, as for `say`. The default is the source speaker.
            pitch: A shift in semitones. Without it or `f0_factor`, the recording's median F0 moves
                to the median F0 of the target speaker.
            f0_factor: The shift as a factor of F0, instead of `pitch`.
            formant: A shift of the formants in semitones.
        """
        shift: dict[str, Any] = {"pitch": pitch, "f0_factor": f0_factor, "formant": formant}
        return concatenate(self.convert_stream(recording, source=source, target=target, **shift))

    def convert_stream(
        self,
        recording: "AudioSource",
        *,
        source: Speaker | None = None,
        target: Speaker | None = None,
        pitch: float | None = None,
        f0_factor: float | None = None,
        formant: float = 0.0,
    ) -> Iterator[Speech]:
        """Like `convert`, but yield a few seconds at a time."""
        check_ranges(pitch=pitch, f0_factor=f0_factor, formant=formant)
        if f0_factor is not None:
            if pitch is not None:
                raise UserError("pitch and f0_factor both set the pitch. Give only one.")
            pitch = 12 * math.log2(f0_factor)
        weights, reference = self._speaker_weights(target), self._load_reference(recording, source)
        from sifivits.inference.voice_conversion import convert

        return convert(reference, reference.speaker if weights is None else weights, pitch, formant)

    def resynthesize(
        self,
        recording: "AudioSource",
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        f0: F0Source | None = None,
        formant: float = 0.0,
    ) -> Speech:
        """Pass a recording through the posterior encoder and the vocoder (copy synthesis).

        Args:
            recording: A file, a `Speech`, or `(samples, sample_rate)`.
            speaker: The default is the speaker who is nearest in pitch.
            pitch: A shift in semitones. It also applies to `f0`.
            f0: A file or an array that replaces the recording's F0. It has rows of seconds and Hz,
                or one value in Hz for each frame. 0 means unvoiced.
            formant: A shift of the formants in semitones.
        """
        return concatenate(
            self.resynthesize_stream(
                recording, speaker=speaker, pitch=pitch, f0=f0, formant=formant
            )
        )

    def resynthesize_stream(
        self,
        recording: "AudioSource",
        *,
        speaker: Speaker | None = None,
        pitch: float = 0.0,
        f0: F0Source | None = None,
        formant: float = 0.0,
    ) -> Iterator[Speech]:
        """Like `resynthesize`, but yield a few seconds at a time."""
        check_ranges(pitch=pitch, formant=formant)
        reference = self._load_reference(recording, speaker)
        from sifivits.inference.voice_conversion import resynthesize

        return resynthesize(reference, f0, pitch, formant)

    def _synthesize(
        self, text: TextSource, options: SpeechOptions, *, check_first: bool = False
    ) -> Iterator[Chunk]:
        check_options(options)
        weights, seed = self._speaker_weights(options.get("speaker")), options.get("seed")
        noise, pauses = text.noise if isinstance(text, Prosody) else None, _pauses(text, options)
        settings = SynthesisOptions(
            speaker=0 if weights is None else int(weights.argmax()),
            semitones=options.get("pitch", 0.0),
            speed=options.get("speed", 1.0),
            noise=options.get("noise", DEFAULT_NOISE_SCALE if noise is None else noise),
            seed=None if seed is None else int(seed),
            style=parse_style(options.get("style"), self.styles),
            style_strength=options.get("style_strength", 1.0),
            # One speaker is no blend, so that an export without that input can speak.
            blend=weights if weights is not None and weights.max() < 1 else None,
            intonation=options.get("intonation", 1.0),
            formant=_formant(text, options),
            retakes=parse_retakes(options),
        )
        if settings.style_strength != 1 and not settings.style and self.styles:
            log.info("style_strength changes only a style other than %s.", self.styles[0])
        language, take = options.get("language"), None
        if isinstance(text, Prosody):
            take, sentences = text, self._sentences_of(text, language or text.language)
        else:
            # Emphasis needs a pitch, which an imported voice cannot follow.
            parts = self._tokenizer.split(
                text, language, reads_italics=self._metadata.follows_pitch
            )
            sentences = self._tokenizer.tokenize(parts, language)
        session = SynthesisSession(self._backend, settings, pauses=pauses, take=take)
        return session.chunks(session.checked(sentences) if check_first else sentences)

    def _sentences_of(
        self, take: Prosody, language: str | None
    ) -> Iterable[TokenizedSentence | Break]:
        """A take from another version of the front end keeps the symbols that it was saved with."""
        tokenizer = self._literal_tokenizer if take.literal else self._tokenizer
        sentences = tokenizer.tokenize(tokenizer.split(take.text, language), language)
        if take.frontend_version == frontend_version():
            return sentences
        saved = [[phoneme.symbol for phoneme in phrase[1:-1]] for phrase in take.phrases]
        return with_saved_symbols(list(sentences), saved, tokenizer)

    def _segments(self, text: str, language: str | None) -> Iterator[TextSegment]:
        return (x for x in self._tokenizer.split(text, language) if isinstance(x, TextSegment))

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return self._metadata.tokenizer(self._device, skip_unknown=self._skip_unknown)

    @functools.cached_property
    def _literal_tokenizer(self) -> Tokenizer:
        config = with_values(self._metadata.config, {"data.normalize": False})
        literal = self._metadata.model_copy(update={"config": config})
        return literal.tokenizer(self._device, skip_unknown=True)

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


def _formant(text: TextSource, options: SpeechOptions) -> float:
    total = options.get("formant", 0.0) + (text.formant if isinstance(text, Prosody) else 0)
    check_ranges("With the prosody's own, ", formant=total)
    return total


def _pauses(text: TextSource, options: SpeechOptions) -> Pauses | None:
    """A prosody file has its own pauses, or none if it follows a recording."""
    sentence, paragraph = options.get("sentence_pause"), options.get("paragraph_pause")
    own = text.pauses if isinstance(text, Prosody) else Pauses()
    if sentence is None and paragraph is None:
        return own
    own = own or Pauses()
    sentence = own.sentence if sentence is None else sentence
    # A paragraph's pause grows with a longer sentence pause, unless it is given too.
    longer = min(own.paragraph + max(sentence - own.sentence, 0), 60)
    return Pauses(sentence=sentence, paragraph=longer if paragraph is None else paragraph)

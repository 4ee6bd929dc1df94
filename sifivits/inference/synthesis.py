"""The one path from tokenised text to speech. `say`, `eval`, validation and the web page use it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.audio.f0 import continuous_f0
from sifivits.controls import NO_CONTROLS, NumpyControls, as_row
from sifivits.inference import prosody
from sifivits.inference.backends.base import Backend, SynthesisOptions, SynthesisResult
from sifivits.inference.options import check_ranges, parse_speaker, parse_style, style_weights
from sifivits.inference.postprocessing import (
    amplified,
    formant_ratio,
    sped_up,
    trim_edges,
    with_volume,
)
from sifivits.inference.prosody import Pauses, PhonemeProsody, Prosody
from sifivits.inference.speech import Speech, TimedToken, concatenate
from sifivits.inference.takes import TakeSeeds, sentence_texts
from sifivits.text.frontends.base import Phoneme
from sifivits.text.normalization.normalizer import DASHES
from sifivits.text.questions import question_rise
from sifivits.text.segments import Boundary, TextSegment
from sifivits.text.ssml import Break, Markup, VoiceChoice
from sifivits.text.symbols import (
    TokenSequence,
    interpolate_for_blanks,
    repeat_for_blanks,
    to_slot_durations,
)
from sifivits.text.tokenizer import TokenizedSentence
from sifivits.text.words import PhonemeGroup, group_phonemes, written_words
from sifivits.utils.errors import BrokenVoiceError, UserError, counted

DASH_STRETCH = 1.7
RISE_SEMITONES = 6.0  # at the end of a yes/no question


class Chunk(NamedTuple):
    speech: Speech
    phrase: list[PhonemeProsody] | None  # None for a break


def synthesize(
    backend: Backend, sentences: Iterable[TokenizedSentence], options: SynthesisOptions
) -> Speech:
    chunks = SynthesisSession(backend, options, pauses=Pauses()).chunks(sentences)
    return concatenate(chunk.speech for chunk in chunks)


class SynthesisSession:
    """Synthesises one text, a sentence at a time, and keeps the times of its words."""

    def __init__(
        self,
        backend: Backend,
        options: SynthesisOptions,
        *,
        pauses: Pauses | None,
        take: Prosody | None = None,
    ) -> None:
        """`take` gives each token sequence its times and pitch, as one phrase."""
        self._backend, self._voice, self._options = backend, backend.voice, options
        self._pauses, self._take = pauses, take
        audio = backend.voice.config.audio
        self._rate, self._hop = audio.sample_rate, audio.hop_length
        self._seeds = TakeSeeds(options.seed, options.retakes)
        self._level = take and prosody.mean_log_f0(x for phrase in take.phrases for x in phrase)
        self._samples_done = self._phrases_done = 0
        self._trailing_silence = 0  # in samples; they count towards a break that follows
        self._check_pitch(self._controls_of_voice(VoiceChoice()))

    def chunks(self, sentences: Iterable[TokenizedSentence | Break]) -> Iterator[Chunk]:
        for item in sentences:
            if isinstance(item, Break):
                yield self._silence(self._break_frames(item.seconds))
                continue
            self._seeds.sentences.add(item.segment)
            if item.sequences:
                yield from self._sentence(item)
            elif words := written_words(item.sentence, item.segment.markup):
                yield self._silence(0, [word.text for word in words])
        if self._take and self._phrases_done < len(self._take.phrases):
            raise _wrong_phrase_count(self._take, f"only {self._phrases_done}")
        self._seeds.check_numbers(self._seeds.sentences.number)

    def checked(
        self, sentences: Iterable[TokenizedSentence | Break]
    ) -> list[TokenizedSentence | Break]:
        """Raise now the errors that the sentences and their SSML would raise later."""
        listed = list(sentences)
        spoken = [sentence for sentence in listed if not isinstance(sentence, Break)]
        for markup in {markup for sentence in spoken for markup in sentence.segment.markup}:
            self._check_markup(markup)
            self._controls_of_voice(markup.voice)
        self._seeds.check_numbers(len(list(sentence_texts(x.segment for x in spoken))))
        return listed

    def _check_markup(self, markup: Markup) -> None:
        pitch, speed = self._options.semitones + markup.semitones, self._options.speed * markup.rate
        check_ranges("With the SSML, ", pitch=pitch, speed=speed, formant=self._formant(markup))

    def _formant(self, markup: Markup) -> float:
        return self._options.formant + markup.voice.formant

    def _break_frames(self, seconds: float) -> int:
        """The frames that must be added to the trailing silence to make a break this long."""
        missing = seconds * self._rate - self._trailing_silence
        frames = max(round(missing / self._hop), 0)
        self._trailing_silence = round(frames * self._hop - missing)
        return frames

    def _silence(self, frames: int, unspoken: Sequence[str] = ()) -> Chunk:
        audio = np.zeros(frames * self._hop, np.float32)
        words = [TimedToken(text, self._time(), self._time()) for text in unspoken]
        return Chunk(self._speech(audio, np.zeros(frames, np.float32), words, []), None)

    def _sentence(self, tokenized: TokenizedSentence) -> Iterator[Chunk]:
        segment, last = tokenized.segment, len(tokenized.sequences) - 1
        words = deque(written_words(tokenized.sentence, segment.markup))
        sentence_times: list[tuple[float, float]] = []  # of the sentence's phonemes so far
        latest, rise = self._time(), question_rise(tokenized.sentence)
        for index, (phonemes, tokens) in enumerate(tokenized.sequences):
            symbols = [phoneme.symbol for phoneme in phonemes]
            own_rise = rise[len(sentence_times) :][: len(phonemes)]
            result, phrase = self._phrase(tokens, phonemes, segment, own_rise)
            pause, lead, tail = self._pauses_around(segment, first=index == 0, last=index == last)
            audio, f0, boundaries, self._trailing_silence = trim_edges(
                result,
                symbols,
                self._rate,
                cut_start=(segment.after_break and index == 0) or pause,
                cut_end=(segment.before_break and index == last) or tail is not None,
            )
            margins = np.array([lead, tail or 0])
            audio, f0 = np.pad(audio, margins * self._hop), np.pad(f0, margins)
            boundaries += lead * self._hop
            self._trailing_silence += (tail or 0) * self._hop
            times = [(self._time(start), self._time(end)) for start, end in boundaries]
            sentence_times += times
            finished = []
            while words and max(words[0].phonemes, default=-1) < len(sentence_times):
                finished.append(_timed(words.popleft(), sentence_times, latest))
                latest = finished[-1].end
            timed_phonemes = [_timed(group, times, latest) for group in group_phonemes(symbols)]
            yield Chunk(self._speech(audio, f0, finished, timed_phonemes), phrase)

    def _phrase(
        self,
        tokens: TokenSequence,
        phonemes: Sequence[Phoneme],
        segment: TextSegment,
        rise: NDArray[np.bool_],
    ) -> tuple[SynthesisResult, list[PhonemeProsody]]:
        """Speak one token sequence, and describe its prosody. `rise` marks a question's end."""
        voice, symbols = self._voice, [phoneme.symbol for phoneme in phonemes]
        markups = [segment.markup[min(x.span[0], len(segment.markup) - 1)] for x in phonemes]
        controls = self._controls_for(phonemes, markups, segment)
        formant = self._formant(segment.markup[0])
        ratio = formant_ratio(formant)
        options = self._options._replace(
            speed=self._options.speed / ratio, seed=self._seeds.of(tokens)
        )
        if given := self._next_phrase(symbols):
            controls = self._with_given_prosody(controls, given, options.speed)
            # The given times have had the speed before they were rounded.
            controls = controls._replace(stretches=controls.stretches * ratio)
            options = options._replace(speed=1)
        controls = controls._replace(shifts=controls.shifts - formant)
        self._check_pitch(controls)
        can_rise = voice.follows_pitch and options.intonation > 0 and not voice.has_learnt_questions
        if can_rise and rise.any() and not given:
            controls = self._with_rise(tokens, controls, options, symbol=int(rise.argmax()))
        result = self._backend.synthesize(tokens, controls, options)
        check_audio(result.audio, self._backend.path)
        result = with_volume(sped_up(result, formant), [markup.decibels for markup in markups])
        followed_f0 = result.f0 if voice.follows_pitch else None
        spoken = prosody.phrase_of(symbols, result.durations, followed_f0, self._hop / self._rate)
        return self._with_given_levels(result, given, spoken) if given else result, spoken

    def _with_rise(
        self, tokens: TokenSequence, controls: NumpyControls, options: SynthesisOptions, symbol: int
    ) -> NumpyControls:
        """The rise starts at `symbol`, from the melody that the voice gives to the statement."""
        intonation = min(options.intonation, 1)
        plain = controls._replace(shifts=NO_CONTROLS.shifts, intonation=as_row(intonation))
        statement = self._backend.synthesize(tokens, plain, options._replace(semitones=0))
        slots, _ = to_slot_durations(statement.durations)
        glide = rising_f0(statement.f0, sum(slots[: 1 + symbol]), RISE_SEMITONES * intonation)
        if intonation == 1:
            return controls._replace(given_f0=as_row(glide))
        # Less intonation draws a statement to the speaker's median, but not a given F0. So the
        # question takes its whole melody, which is already scaled, from the statement.
        melody = np.where(glide > 0, glide, continuous_f0(statement.f0))
        return controls._replace(given_f0=as_row(melody), intonation=NO_CONTROLS.intonation)

    def _with_given_prosody(
        self, controls: NumpyControls, given: Sequence[PhonemeProsody], speed: float
    ) -> NumpyControls:
        controls = prosody.prosody_to_controls(given, controls, self._hop / self._rate * speed)
        if self._take and self._take.stretched:
            controls = controls._replace(stretches=as_row(0))
        if self._level and (own := prosody.mean_log_f0(given)):
            # Less intonation also brings the phrases to one level, as it does without a file.
            shift = max(1 - controls.intonation.item(), 0) * 12 * (self._level - own)
            controls = controls._replace(shifts=controls.shifts + shift)
        return controls

    def _with_given_levels(
        self,
        result: SynthesisResult,
        given: Sequence[PhonemeProsody],
        spoken: Sequence[PhonemeProsody],
    ) -> SynthesisResult:
        """Apply the volume and the silence of the given phrase, and copy them to `spoken`."""
        gains, speed = list[float](), self._options.speed
        slots, _ = to_slot_durations(result.durations)
        for wanted, phoneme, frames in zip(given, spoken, slots, strict=True):
            volume = wanted.volume or [1.0]
            gains += [volume[frame * len(volume) // frames] for frame in range(frames)]
            silence = wanted.silence and min(wanted.silence / speed, prosody.MAX_SILENCE_SECONDS)
            phoneme.volume, phoneme.silence = wanted.volume, silence
        seconds = np.array([spoken[0].silence or 0, spoken[-1].silence or 0])
        margins = (seconds * self._rate / self._hop).round().astype(int)
        durations = result.durations.copy()
        durations[[0, -1]] += margins
        audio = amplified(result.audio, gains) if gains else result.audio
        audio, f0 = np.pad(audio, margins * self._hop), np.pad(result.f0, margins)
        return SynthesisResult(audio, durations, f0)

    def _pauses_around(
        self, segment: TextSegment, *, first: bool, last: bool
    ) -> tuple[bool, int, int | None]:
        """Whether a pause comes first, its frames, and the frames that replace the final silence.

        A pause is made at the start of the next segment, because only that one knows its length.
        """
        if self._pauses is None:
            return False, 0, None
        has_pause, speed = first and segment.boundary > Boundary.NONE, self._options.speed
        lead = self._break_frames(self._pauses.at(segment.boundary) / speed) if has_pause else 0
        if not (segment.is_followed and last):
            return has_pause, lead, None
        shortest = min(self._pauses.at(Boundary.CLAUSE), self._pauses.paragraph) / speed
        return has_pause, lead, max(int(shortest * self._rate / self._hop) - 1, 0)

    def _controls_of_voice(self, choice: VoiceChoice) -> NumpyControls:
        """SSML's <voice> overrides the speaker and the style of the options."""
        options, styles = self._options, self._voice.config.model.styles or ()
        speaker, strength = choice.speaker, choice.style_strength
        check_ranges("In the SSML, ", style_strength=strength)
        blend = options.blend if speaker is None else parse_speaker(speaker, self._voice.speakers)
        style = options.style if choice.style is None else parse_style(choice.style, styles)
        strength = options.style_strength if strength is None else strength
        return NO_CONTROLS._replace(
            blend=NO_CONTROLS.blend if blend is None else as_row(blend),
            style=as_row(style_weights(style, strength, len(styles))),
            intonation=as_row(options.intonation),
        )

    def _controls_for(
        self, phonemes: Sequence[Phoneme], markups: Sequence[Markup], segment: TextSegment
    ) -> NumpyControls:
        for markup in set(markups):
            self._check_markup(markup)
        stretches = interpolate_for_blanks([1 / markup.rate for markup in markups])
        symbols = np.array([phoneme.symbol for phoneme in phonemes])
        if self._pauses and "," in symbols:
            # A dash is read as a comma, whose pause is then lengthened with the space after it.
            found = [x.symbol in ", " and segment.text[x.span[0]] in DASHES for x in phonemes]
            dashes = np.array(found)
            dashes[1:] |= dashes[:-1] & (symbols[1:] == " ")
            stretches *= np.where(repeat_for_blanks(np.pad(dashes, 1)), DASH_STRETCH, 1)
        return self._controls_of_voice(segment.markup[0].voice)._replace(
            stretches=as_row(stretches),
            shifts=as_row(interpolate_for_blanks([markup.semitones for markup in markups])),
        )

    def _next_phrase(self, symbols: Sequence[str]) -> Sequence[PhonemeProsody] | None:
        if self._take is None:
            return None
        if self._phrases_done == len(self._take.phrases):
            raise _wrong_phrase_count(self._take, "more")
        phrase = self._take.phrases[self._phrases_done]
        self._phrases_done += 1
        prosody.check_phrase(phrase, symbols, self._phrases_done, self._options.speed)
        return phrase

    def _check_pitch(self, controls: NumpyControls) -> None:
        shifted = self._options.semitones or self._options.formant or controls.shifts.any()
        if shifted or controls.given_f0.any() or self._options.intonation != 1:
            self._voice.require_pitch_control()

    def _time(self, more_samples: float = 0) -> float:
        return round((self._samples_done + float(more_samples)) / self._rate, 4)

    def _speech(
        self,
        audio: NDArray[np.float32],
        f0: NDArray[np.float32],
        words: Sequence[TimedToken],
        phonemes: Sequence[TimedToken],
    ) -> Speech:
        start = self._time()
        self._samples_done += len(audio)
        return Speech(audio, self._rate, f0, start, tuple(words), tuple(phonemes))


def rising_f0(f0: NDArray[np.float32], start: int, semitones: float) -> NDArray[np.float32]:
    """A glide [frames] that replaces a statement's `f0` from the frame `start`. Before it, 0.

    Only shifting the statement's end would leave its fall in place.
    """
    voiced, frames = np.flatnonzero(f0), np.arange(len(f0))
    if not len(voiced) or voiced[-1] <= start:
        return np.zeros_like(f0)
    first = np.interp(start, voiced, f0[voiced])
    last = np.maximum(first, np.median(f0[voiced])) * 2 ** (semitones / 12)
    progress = np.interp(frames, [start, voiced[-1]], [0, 1]) ** 1.5  # it is steepest at the end
    return (first * (last / first) ** progress * (frames >= start)).astype(np.float32)


def check_audio(audio: NDArray[np.float32], voice: Path) -> None:
    """onnxruntime clips NaN to full scale, so a constant at full scale is refused too."""
    if not np.isfinite(audio).all() or abs(audio.mean()) > 0.99:
        raise BrokenVoiceError(
            f"{voice} gives audio that is not finite or is stuck at full scale. The file is "
            "damaged, its training diverged, or a setting is extreme. Use an earlier checkpoint."
        )


def _wrong_phrase_count(take: Prosody, in_text: str) -> UserError:
    return UserError(
        f"prosody: it has {counted(len(take.phrases), 'phrase')}, but its text has {in_text}. "
        "Edit only times and pitch, or save it again."
    )


def _timed(group: PhonemeGroup, times: Sequence[tuple[float, float]], default: float) -> TimedToken:
    if not group.phonemes:
        return TimedToken(group.text, default, default)
    return TimedToken(group.text, times[group.phonemes[0]][0], times[group.phonemes[-1]][1])

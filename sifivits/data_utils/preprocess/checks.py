"""Corpus checks that warn about clips which are usable but may be wrong."""

import difflib
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from sifivits.config.schema import Config
from sifivits.data_utils.filelists.rows import Row
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning, words_of_clip
from sifivits.text.frontends.base import G2PError, Sentence
from sifivits.text.phonemizer import Phonemizer
from sifivits.utils.errors import counted

MAX_CLIPPED_FRACTION = 1e-3
LONG_SILENCE = 1.5  # seconds
QUIET_PEAK = 0.03  # -30 dB
NARROW_BAND = 0.8  # as a fraction of the Nyquist frequency of the voice
MAX_RATE_RATIO = 1.5  # a factor above or below the speaker's median speaking rate
MIN_CLIPS_FOR_A_RATE = 4
EQUIVALENT_PHONEMES = {"ou": "o", "ei": "e", "iu": "yu", "ha": "wa", "he": "e"}

Finding = tuple[str, str]  # the kind of a warning, and its reason


def check_corpus(
    train: list[Clip], val: list[Clip], pieces: list[Clip], config: Config
) -> list[ClipWarning]:
    """Of the pieces, only each file's bandwidth is checked, which limits the vocoder's."""
    by_bandwidth = sorted(train + val + pieces, key=lambda clip: clip.stats.bandwidth)
    widest = {clip.row.path: clip for clip in by_bandwidth if not clip.row.text}
    train, val = ([clip for clip in part if clip.row.text] for part in (train, val))
    clips = train + val
    findings = [(clip, _check_audio(clip, config)) for clip in clips]
    findings += [(clip, _check_bandwidth(clip, config)) for clip in widest.values()]
    return [
        *(ClipWarning(kind, clip.row, reason) for clip, own in findings for kind, reason in own),
        *_check_speaking_rates(clips),
        *_check_duplicates(train, val),
        *_check_rare_symbols(train),
        *(ClipWarning("reading", x.row, x.kana_warning) for x in clips if x.kana_warning),
    ]


def check_kana(row: Row, sentence: Sentence, phonemizer: Phonemizer) -> str:
    """Return a warning if OpenJTalk's reading of the text differs from the kana in the filelist."""
    if not row.reading or phonemizer.data.frontend != "japanese":
        return ""
    try:
        given = phonemizer.phonemize(row.reading, sentence.language)
    except G2PError as error:
        return f"has a reading that cannot be checked: {error}"
    predicted, expected = _normalize_kana(sentence), _normalize_kana(given)
    if predicted == expected:
        return ""
    edits = difflib.SequenceMatcher(None, predicted, expected, autojunk=False).get_opcodes()
    _, start, end, given_start, given_end = next(edit for edit in edits if edit[0] != "equal")
    return (
        f"is read with {predicted[max(0, start - 3) : end + 3]!r}, but the filelist has "
        f"{expected[max(0, given_start - 3) : given_end + 3]!r}; add the word to data.dictionary"
    )


def _check_audio(clip: Clip, config: Config) -> Iterator[Finding]:
    stats, data = clip.stats, config.data
    if stats.peak > 1:
        yield "level", f"peaks at {stats.peak:.3g}, and is scaled down to full scale"
    if stats.peak < QUIET_PEAK and data.loudness is None:
        yield "level", f"peaks at only {stats.peak:.2g}; set data.loudness to normalise the levels"
    if (shortfall := stats.gain_shortfall_db) > 1:
        yield "level", f"stays {shortfall:.1f} dB below data.loudness, because more gain would clip"
    if stats.clipped > MAX_CLIPPED_FRACTION:
        yield "clipping", f"is clipped in {stats.clipped:.1%} of its samples"
    if stats.longest_silence > LONG_SILENCE:
        fix = (
            "split the clip there"
            if data.trim_silence
            else "set data.trim_silence to trim the ends"
        )
        yield "silence", f"has {stats.longest_silence:.1f} s of silence; {fix}"
    if not clip.pitch:
        yield "pitch", "has no voiced frame; check that it is not whispered"
    yield from _check_bandwidth(clip, config)


def _check_bandwidth(clip: Clip, config: Config) -> Iterator[Finding]:
    if clip.stats.bandwidth < NARROW_BAND * (band := config.audio.sample_rate / 2):
        reason = (
            f"is narrow in bandwidth: it reaches {clip.stats.bandwidth / 1000:.1f} kHz, and "
            f"audio.sample_rate allows {band / 1000:.1f}"
        )
        if not config.finetune.base:  # a base voice fixes the sample rate
            reason += "; a lower audio.sample_rate may be enough"
        yield "bandwidth", reason


def _check_speaking_rates(clips: list[Clip]) -> Iterator[ClipWarning]:
    """Compare symbols per second of speech with the speaker's median in that language."""
    rates = [len(clip.sentence.phonemes) / clip.stats.speech_seconds for clip in clips]
    groups = defaultdict(list)
    for clip, rate in zip(clips, rates, strict=True):
        for speaker in (clip.row.speaker, None):
            groups[speaker, clip.sentence.language].append(rate)
    medians = {
        key: statistics.median(group)
        for key, group in groups.items()
        if len(group) >= MIN_CLIPS_FOR_A_RATE
    }
    for clip, rate in zip(clips, rates, strict=True):
        language = clip.sentence.language
        median = medians.get((clip.row.speaker, language)) or medians.get((None, language), rate)
        # Add half a second of symbols to both, because the rate of one or two words varies widely.
        expected, actual = (
            clip.stats.speech_seconds * value + median / 2 for value in (median, rate)
        )
        if not 1 / MAX_RATE_RATIO < actual / expected < MAX_RATE_RATIO:
            reason = (
                f"has a speaking rate of {rate:.1f} symbols a second, where {median:.1f} is usual; "
                "check its transcript"
            )
            yield ClipWarning("rate", clip.row, reason)


def _check_duplicates(train: list[Clip], val: list[Clip]) -> Iterator[ClipWarning]:
    by_audio, by_text = dict[str, Clip](), dict[tuple[str, str | None, str], Clip]()
    for clip in train:
        row, words = clip.row, words_of_clip(clip)
        if (first := by_audio.setdefault(clip.audio_hash, clip)) is not clip:
            text = "" if words_of_clip(first) == words else ", with another text"
            yield ClipWarning("duplicate", row, f"is a duplicate of {first.row}{text}")
        elif (first := by_text.setdefault((row.speaker, row.style, words), clip)) is not clip:
            yield ClipWarning(
                "duplicate", row, f"is a duplicate in text and speaker of {first.row}"
            )
    texts = {words: clip for (*_, words), clip in by_text.items()}
    for clip in val:
        if duplicate := by_audio.get(clip.audio_hash) or texts.get(words_of_clip(clip)):
            same = "audio" if duplicate.audio_hash == clip.audio_hash else "text"
            reason = f"makes validation overlap with training: it has the {same} of {duplicate.row}"
            yield ClipWarning("overlap", clip.row, reason)


def _check_rare_symbols(train: list[Clip]) -> Iterator[ClipWarning]:
    counts = Counter(symbol for clip in train for symbol in set(clip.symbols))
    rare = {symbol for symbol, count in counts.items() if count <= min(2, len(train) // 5)}
    for clip in train:
        if rare_in_clip := sorted(rare.intersection(clip.symbols)):
            rare.difference_update(rare_in_clip)
            listed = ", ".join(
                f"{symbol!r} (in {counted(counts[symbol], 'clip')})" for symbol in rare_in_clip
            )
            yield ClipWarning("rare symbols", clip.row, f"has rare symbols: {listed}")


def _normalize_kana(sentence: Sentence) -> str:
    """Remove what kana do not specify.

    That is vowel length, devoicing, 言う, and the particles は and へ.
    """
    phonemes = "".join(phoneme.symbol.lower() for phoneme in sentence.phonemes if phoneme.tone)
    for written, spoken in EQUIVALENT_PHONEMES.items():
        phonemes = phonemes.replace(written, spoken)
    return "".join(letter for letter, _ in itertools.groupby(phonemes))

"""Reading MusicXML, plain or compressed, with music21."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import music21

from sifivits.singing.repeats import Signs, Visit, performance_order
from sifivits.singing.score import (
    MAX_BYTES,
    Note,
    Part,
    Score,
    ScoreError,
    Tempo,
    check_size,
    read_score_bytes,
    top_line,
)
from sifivits.utils.errors import some_of

GRACE_BEATS = 1 / 8
MAX_NOTE_BEATS = 1000  # music21 takes minutes to fill a far longer one with rests
# music21 finds a jump by its words, but only the attribute of <sound> has a fixed spelling.
JUMP_WORDS = {"dacapo": "D.C.", "dalsegno": "D.S.", "fine": "Fine", "tocoda": "To Coda"}
_VERSE_NUMBER = re.compile(r"^[0-9]{1,2}[.)]\s*(?=[^0-9])")

Measure = Any  # music21's, like the notes in it


def read_musicxml(path: Path, verse: int | None) -> Score:
    parts = list(_parse(read_score_bytes(path)).parts)
    staves = [list(part.getElementsByClass("Measure")) for part in parts]
    # Tempo marks and jumps hold for all parts, but they are often written in only one.
    columns = [
        [staff[index] for staff in staves if index < len(staff)]
        for index in range(max(map(len, staves), default=0))
    ]
    signs = [_signs_of(column) for column in columns]
    order = [visit._replace(verse=verse or visit.verse) for visit in performance_order(signs)]
    sung = [
        _part(part.partName or "", staff, order, is_verse_given=verse is not None)
        for part, staff in zip(parts, staves, strict=True)
    ]
    if verse and verse > (count := max((len(_verse_numbers(x)) for x in staves), default=0)):
        raise ScoreError(f"there is no verse {verse}, as the score has {count}. Change --verse.")
    return Score(sung, list(_tempos(columns, order)), sum(signs[x.measure].beats for x in order))


def _parse(content: bytes) -> Any:
    try:
        root = ElementTree.fromstring(_unzipped(content) if content[:2] == b"PK" else content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ScoreError(f"this is not valid XML ({error}). Export the score again.") from error
    if root.tag != "score-partwise":
        raise ScoreError(
            f"this file holds <{root.tag[:80]}>, and not <score-partwise>. Export it as MusicXML."
        )
    importer = music21.musicxml.xmlToM21.MusicXMLImporter()
    # The warnings concern layout, except the one that says where an error took place.
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            _simplify(root)
            importer.xmlRootToScore(root, importer.stream)
            importer.stream.toSoundingPitch(inPlace=True)
        except ScoreError:
            raise
        except Exception as error:  # music21 raises any kind of error for an invalid value
            found = re.search(r"took place in m\. (\w+)", "".join(str(x.message) for x in warned))
            number = found[1] if found else getattr(error, "measureNumber", None)
            place = f"measure {number}: " if number else ""
            raise ScoreError(
                f"{place}the MusicXML cannot be read ({str(error)[:200]}). Export the score again."
            ) from error
    return importer.stream


def _unzipped(content: bytes) -> bytes:
    def read(archive: zipfile.ZipFile, name: str) -> bytes:
        with archive.open(name) as member:
            unpacked = member.read(MAX_BYTES + 1)
        check_size(len(unpacked))
        return unpacked

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if {x.compress_type for x in archive.infolist()} - {
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            }:
                # Python unpacks the other methods without a limit on the size.
                raise NotImplementedError("it is not compressed with Deflate")
            container = ElementTree.fromstring(read(archive, "META-INF/container.xml"))
            return read(archive, container.findall(".//{*}rootfile")[0].attrib["full-path"])
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError) as error:
        raise ScoreError(f"this is not a valid .mxl ({error}). Export the score again.") from error


def _simplify(root: ElementTree.Element) -> None:
    """Rewrite what music21 would read as something other than the sound."""
    divisions = 1.0
    for measure in root.iter("measure"):
        divisions = float(measure.findtext("attributes/divisions") or divisions)
        if any(
            abs(float(x.text or 0)) > MAX_NOTE_BEATS * divisions for x in measure.iter("duration")
        ):
            raise ScoreError(
                f"measure {measure.get('number')}: a note or a rest lasts over "
                f"{MAX_NOTE_BEATS:,} quarter notes. Shorten it."
            )
        for symbol in measure.findall("harmony"):  # music21 gives a chord symbol notes
            measure.remove(symbol)
        for lyric in measure.iter("lyric"):  # Sibelius writes "part1verse2"
            lyric.set("number", lyric.get("number", "").rpartition("verse")[2])
        for direction in measure.findall("direction[sound]"):
            sound = direction.findall("sound")[0].attrib
            words = [text for key, text in JUMP_WORDS.items() if sound.get(key, "no") != "no"]
            if words or "tempo" in sound:  # the printed mark may be a text such as "c. 80"
                for printed in direction.findall("direction-type"):
                    direction.remove(printed)
            for text in words:
                printed = ElementTree.SubElement(direction, "direction-type")
                ElementTree.SubElement(printed, "words").text = text


def _place(measure: Measure) -> str:
    return f"measure {measure.measureNumberWithSuffix()}"


def _signs_of(column: Sequence[Measure]) -> Signs:
    beats = float(max(measure.duration.quarterLength for measure in column))
    signs, repeat = Signs(_place(column[0]), beats), music21.repeat
    for measure in column:
        for bracket in measure.getSpannerSites("RepeatBracket"):
            signs.endings.update(bracket.numberRange)
        for mark in measure[repeat.RepeatMark]:
            if isinstance(mark, music21.bar.Repeat) and mark.direction == "end":
                signs.passes = mark.times or 2
            signs.opens_repeat |= isinstance(mark, music21.bar.Repeat) and mark.direction == "start"
            signs.segno |= isinstance(mark, repeat.Segno)
            signs.coda |= isinstance(mark, repeat.Coda)
            signs.fine |= isinstance(mark, repeat.Fine)
            signs.da_capo |= type(mark).__name__.startswith("DaCapo")
            signs.dal_segno |= type(mark).__name__.startswith("DalSegno")
    return signs


def _tempos(columns: Sequence[Sequence[Measure]], order: Sequence[Visit]) -> Iterator[Tempo]:
    """A jump returns to the tempo that is written at its target."""
    written, current = list[list[Tempo]](), None
    for column in columns:
        marks = {
            float(mark.offset): mark.getQuarterBPM()
            for measure in reversed(column)
            for mark in measure.getElementsByClass("MetronomeMark")
            if mark.number or mark.numberSounding
        }
        marks = marks if current is None else {0.0: current} | marks
        written.append(sorted(Tempo(at, bpm, _place(column[0])) for at, bpm in marks.items()))
        current = written[-1][-1].bpm if marks else None
    for index, _, start in order:
        yield from (tempo._replace(start=start + tempo.start) for tempo in written[index])


def _verse_numbers(measures: Sequence[Measure]) -> list[int]:
    notes = (note for measure in measures for note in measure.recurse().notes)
    return sorted({lyric.number for note in notes for lyric in note.lyrics if lyric.text})


def _part(
    name: str, staff: Sequence[Measure], order: Sequence[Visit], *, is_verse_given: bool
) -> Part:
    verses, by_measure = _verse_numbers(staff), [_verse_numbers([x]) for x in staff]
    notes, sung_verses, with_voices = list[Note](), set[int](), list[str]()
    for index, verse, start in (visit for visit in order if visit.measure < len(staff)):
        measure, number = staff[index], None
        if own := by_measure[index]:
            number = verses[(verse - 1) % len(verses)]
            # A refrain has one line of lyrics for all verses. A single measure without this verse
            # is a melisma.
            neighbours = by_measure[max(index - 1, 0) : index + 2 : 2]
            is_melisma = 0 < index < len(staff) - 1 and all(number in x for x in neighbours)
            number = number if number in own or is_melisma else own[0]
            sung_verses.add(number)
        voices = [list(voice.notes) for voice in measure.voices or [measure] if voice.notes]
        with_voices += [_place(measure)] * (len(voices) > 1)
        voice = max(voices, key=lambda x: sum(bool(_lyric(y, number)) for y in x), default=[])
        _append_notes(notes, voice, start, _place(measure), number)

    line, remarks = top_line(notes)
    if with_voices:
        remarks.append(f"The staff has several voices in {with_voices[0]}. Only one is sung.")
    unsung = [str(count) for count, x in enumerate(verses, 1) if x not in sung_verses]
    if unsung and not is_verse_given:
        remarks.append(f"No repeat leads to verse {some_of(unsung)}. --verse chooses a verse.")
    return Part(name, line, remarks)


def _append_notes(
    notes: list[Note], voice: Sequence[Any], measure_start: float, place: str, verse: int | None
) -> None:
    """Grace notes start on the beat, and take their time and their lyric from the main note."""
    graces: list[Any] = []
    for written in (note for note in voice if note.pitches):
        if written.duration.isGrace:
            graces.append(written)
            continue
        start = measure_start + float(written.offset)
        end = start + float(written.quarterLength)
        lyric = next(filter(None, (_lyric(note, verse) for note in [*graces, written])), "")
        for grace in graces:
            length = min(GRACE_BEATS, written.quarterLength / 2 / len(graces))
            notes.append(Note(start, start + length, max(grace.pitches).ps, place, lyric))
            start, lyric = start + length, ""
        graces = []
        members = written.notes if written.isChord else [written]
        for member in sorted(members, key=lambda note: note.pitch.ps):  # the top note is last
            is_tied = member.tie and member.tie.type in ("stop", "continue") and not lyric
            if is_tied and (held := _held(notes, member.pitch.ps, start)) is not None:
                notes[held] = notes[held]._replace(end=end)
            else:
                notes.append(Note(start, end, member.pitch.ps, place, lyric))


def _held(notes: Sequence[Note], pitch: float, time: float) -> int | None:
    """The index of a recent note of this pitch that ends at this time."""
    recent = range(max(len(notes) - 8, 0), len(notes))
    return next(
        (i for i in recent if notes[i].pitch == pitch and abs(notes[i].end - time) < 1e-6), None
    )


def _lyric(note: Any, verse: int | None) -> str:
    for lyric in note.lyrics:
        if lyric.number == verse and lyric.text:
            syllables = lyric.components or [lyric]  # an elision has several
            text = _VERSE_NUMBER.sub("", " ".join(x.text or "" for x in syllables))
            return text + "-" * (syllables[-1].syllabic in ("begin", "middle"))
    return ""

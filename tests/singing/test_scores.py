"""Reading scores, and putting their lyrics into words."""

import zipfile

import mido
import pytest
from score_files import (
    CLOSE_REPEAT,
    OPEN_REPEAT,
    direction,
    ending,
    midi_notes,
    midi_texts,
    note,
    write_midi,
    write_musicxml,
    write_ust,
)

from sifivits.singing.formats import read_score
from sifivits.singing.lyrics import SungWord, phrases_of, sung_words, with_lyrics
from sifivits.singing.repeats import Signs, performance_order
from sifivits.singing.score import MAX_BYTES, Note, ScoreError, melody_of
from sifivits.singing.syllables import syllables_of

CONTAINER = '<container><rootfiles><rootfile full-path="a.xml"/></rootfiles></container>'


@pytest.fixture
def xml(tmp_path):
    return tmp_path / "song.musicxml"


def notes_of(path, *, verse=None, part=None, tempo=None):
    return melody_of(read_score(path, verse), part=part, tempo=tempo, transpose=0).notes


def rows(notes):
    return [(round(x.start, 3), round(x.end, 3), x.pitch, x.lyric) for x in notes]


def text_of(notes):
    return " ".join(word.text for word in sung_words(notes))


def plain_notes(*lyrics):
    return [Note(i, i + 1, 60, f"measure {i + 1}", lyric) for i, lyric in enumerate(lyrics)]


def write_mxl(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("META-INF/container.xml", CONTAINER)
        archive.writestr("a.xml", content)
    return path


def test_every_format_gives_the_same_melody(xml, tmp_path):
    """The song has a pickup, a tie, a melisma, a rest and a change of tempo."""
    measures = [
        direction("Slow", 'tempo="60"') + note("C4", 1, "Mor-"),
        note("D4", 3, "ning") + note("E4", 1, after='<tie type="start"/>'),
        note("E4", 1, after='<tie type="stop"/>')
        + note(None, 1)
        + direction("Faster", 'tempo="120"')
        + note("G4", 2, "light"),
    ]
    write_musicxml(xml, Voice=measures)
    tempos = [(at, mido.MetaMessage("set_tempo", tempo=x)) for at, x in [(0, 10**6), (7, 500_000)]]
    melody = midi_notes((0, 1, 60), (1, 4.1, 62), (4, 6, 64), (7, 9, 67))
    melody += midi_texts("lyrics", (0, "Mor-"), (1.02, "ning"), (7, "light"))
    ust = [("Mor-", 1, 60), ("ning", 3, 62), ("", 0, 60), ("-", 2, 64), ("R", 1, 60)]
    for path in [
        xml,
        write_mxl(tmp_path / "song.mxl", xml.read_bytes()),
        write_midi(tmp_path / "song.MID", tempos, melody),
        write_ust(tmp_path / "song.ust", *ust, ("light", 2, 67, "Tempo=120"), tempo="60,00"),
    ]:
        notes = notes_of(path)
        assert [x[:3] for x in rows(notes)] == [(0, 1, 60), (1, 4, 62), (4, 6, 64), (7, 8, 67)]
        assert text_of(notes) == "Morning light"
        assert rows(notes_of(path, tempo=30))[-1][:2] == (14, 16)


def test_repeats_take_the_next_verse_and_share_the_refrain(xml, caplog):
    measures = [
        OPEN_REPEAT + note("C4", 4, "1. one", "2. two", "three"),
        note("C4", 4, "all"),
        ending("1", note("D4", 4, "first"), repeats=True),
        ending("2", note("E4", 4, "", "second"), repeats=False),
        note("C4", 4, "left", "right") + CLOSE_REPEAT,
    ]
    write_musicxml(xml, Voice=measures)
    assert text_of(notes_of(xml)) == "one all first two all second left right"
    assert "No repeat leads to verse 3" in caplog.text
    assert text_of(notes_of(xml, verse=3)).startswith("three all first three all")
    with pytest.raises(ScoreError, match="no verse 4"):
        notes_of(xml, verse=4)


def test_jumps_and_tempos_of_another_part_apply(xml):
    rest, segno = note(None, 4), "<direction><direction-type><segno/></direction-type></direction>"
    piano = [
        direction("Slow", 'tempo="60"') + rest,
        segno + rest + direction("Ende", 'fine="yes"'),
        direction("Fast", 'tempo="240"') + rest + direction("Vom Zeichen", 'dalsegno="a"'),
    ]
    write_musicxml(xml, Piano=piano, Voice=[note("C4", 4, word) for word in "abc"])
    assert [(x.start, x.end, x.lyric) for x in notes_of(xml)] == [
        (0, 4, "a"),
        (4, 8, "b"),
        (8, 9, "c"),
        (9, 13, "b"),
    ]


@pytest.mark.parametrize(
    ("signs", "order"),
    [
        ([{"passes": 3}, {}], "0001"),
        ([{}, {"endings": {1, 2}, "passes": 2}, {"endings": {3}}], "010102"),
        ([{"coda": True}, {"da_capo": True}, {"coda": True}], "0102"),
        ([{}, {"endings": {1}, "passes": 2}, {"endings": {2}}, {"da_capo": True}], "01023023"),
        ([{}, {"endings": {1}, "passes": 2}, {}], "0102"),
    ],
)
def test_order_of_measures(signs, order):
    visits = performance_order([Signs("", **measure) for measure in signs])
    assert "".join(str(visit.measure) for visit in visits) == order


def test_chords_voices_grace_notes_and_elisions(xml):
    chord_symbol = "<harmony><root><root-step>B</root-step></root><kind>major</kind></harmony>"
    elision = "<lyric><text>the</text><elision>‿</elision><text>earth</text></lyric>"
    measures = [
        chord_symbol + note("C4", 4, "on") + note("G4", 4, before="<chord/>"),
        note("A4", 4, after="<voice>1</voice>")
        + "<backup><duration>16</duration></backup>"
        + note("F4", 4, after=f"<voice>2</voice>{elision}"),
        note("D4", 0, before="<grace/>") + note("C4", 4, "now"),
    ]
    assert rows(notes_of(write_musicxml(xml, Voice=measures), tempo=60)) == [
        (0, 4, 67, "on"),
        (4, 8, 65, "the earth"),
        (8, 8.125, 62, "now"),
        (8.125, 12, 60, ""),
    ]


def test_a_part_is_chosen_by_name_or_number(xml):
    parts = {"Flute": [note("C5", 4)], "Alto": [note("E4", 4, "a")], "Bass": [note("C3", 4, "b")]}
    write_musicxml(xml, **parts)
    assert [notes_of(xml, part=x)[0].pitch for x in (None, "bass", 1, "3")] == [64, 48, 72, 48]
    with pytest.raises(ScoreError, match=r"2 \(Alto\).*Did you mean Bass"):
        notes_of(xml, part="Basso")


def test_karaoke_words_find_their_melody(tmp_path):
    words = [(0, "@TTitle"), (4, "\\Schö"), (5, "ne"), (6, " Grü"), (7, "ße"), (8, "/für")]
    words += [(9, "-"), (10, " dich")]
    bass = midi_notes(*((x / 2, x / 2 + 0.5, 40) for x in range(20)), channel=1)
    drums = midi_notes(*((x, x + 1, 36) for x in range(4, 10)), channel=9)
    melody = midi_notes(*((x, x + 0.9, 60 + x) for x in range(4, 11)), channel=3)
    tracks = [midi_texts("text", *words), drums, bass + melody]
    notes = notes_of(write_midi(tmp_path / "song.kar", *tracks, charset="cp1252"))
    assert [x.pitch for x in notes] == [*range(64, 71)]
    assert text_of(notes) == "Schöne Grüße für dich"


@pytest.mark.parametrize("encoding", ["cp932", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("lyrics", ["ら", "さ く ら", "あ い う え お か き く け こ"])
def test_ust_in_japanese(tmp_path, lyrics, encoding):
    first, *others = lyrics.split()
    notes = [(f"- {first}", 1, 60), *((f"a {x}C4", 1, 60) for x in others), ("a R", 1, 60)]
    assert text_of(notes_of(write_ust(tmp_path / "a.ust", *notes, encoding=encoding))) == lyrics


@pytest.mark.parametrize(
    ("second_measure", "message"),
    [
        (note("C9", 4, "b"), "measure 2: MIDI note 120"),
        (note("H4", 4, "b"), "measure 2: the MusicXML cannot be read"),
        (note("C4", 10**7, "b"), "measure 2: a note or a rest lasts over"),
        (note("C4", 4, "b") + direction("D.S."), "measure 2: D.S. has no segno"),
        (note("C4", 4, "b" * 300), "measure 2: .* 300 characters"),
        (note(None, 4) + CLOSE_REPEAT.replace("/>", ' times="999999"/>'), "10,000 measures"),
        (note(None, 900) * 5, "the limit is 30"),
    ],
)
def test_a_fault_names_its_measure(xml, second_measure, message):
    with pytest.raises(ScoreError, match=message):
        sung_words(notes_of(write_musicxml(xml, Voice=[note("C4", 4, "a"), second_measure])))


@pytest.mark.parametrize("name", ["a.xml", "a.mxl", "a.mid", "a.ust", "a.pdf"])
@pytest.mark.parametrize("content", [b"", b"PK words", b"MThd\n\n\n\n"])
def test_another_kind_of_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ScoreError, match="Export"):
        notes_of(tmp_path / name)


def test_a_zip_bomb_is_refused(tmp_path):
    with pytest.raises(ScoreError, match="limit of 10 MB"):
        notes_of(write_mxl(tmp_path / "a.mxl", b" " * (MAX_BYTES + 1)))


def test_an_introduction_without_lyrics_is_reported(caplog):
    assert [word.first.start for word in sung_words(plain_notes("", "", "la"))] == [2]
    assert "not sung in measure 1, measure 2" in caplog.text


def test_hyphens_join_syllables_and_dashes_do_not():
    assert text_of(plain_notes("scho\u0308-", "ne,-", "so", "-lo")) == "scho\u0308ne, solo"


def test_a_long_phrase_is_split_at_a_comma():
    phrases = phrases_of(sung_words(plain_notes(*["la"] * 8, "la,", *["la"] * 7)))
    assert list(map(len, phrases)) == [9, 7]


def test_given_lyrics(caplog):
    def given(text, notes):
        return [x.lyric for x in with_lyrics(notes, text, lambda word: 1 + (word == "morning"))]

    blank = plain_notes(*[""] * 5)
    assert given("morning _ fi-re", blank) == ["morning", "+", "", "fi-", "re"]
    assert given("fi - re - y sky !", blank[:4]) == ["fi-", "re-", "y", "sky!"]
    assert given("new words", plain_notes("old", "", "ones")) == ["new", "", "words"]
    assert given("this~morning is so fine", blank) == ["this~morning", "+", "is", "so", "fine"]
    assert not caplog.text
    assert given("so far", blank) == ["so", "far", "", "", ""]
    assert "from measure 3 on" in caplog.text
    with pytest.raises(ScoreError, match=r"measure 5: .* end at 'f'"):
        given("a b c d e f", blank)


@pytest.mark.parametrize(
    ("symbols", "syllables", "held"),
    [
        ("fˈaɪɚ", 1, "a"),
        ("fˈaɪɚ", 2, "aɚ"),
        ("nˈaɪt", 2, "a"),
        ("ɡˈoʊɪŋ", 2, "oɪ"),
        ("fˈæməli", 2, "æi"),
        ("hˈɛvn", 2, "ɛn"),
        ("bˈʌʔn̩", 2, "ʌn"),
        ("ðɪ ˈɜːθ", 1, "ɜ"),
        (["ky", "o", "y", "U"], 2, "oU"),
        (["N"], 1, "N"),
    ],
)
def test_the_score_decides_the_number_of_syllables(symbols, syllables, held):
    notes = plain_notes(*["x"] * syllables)
    found = syllables_of(SungWord("x", [[x] for x in notes]), list(symbols))
    assert "".join(symbols[x.nucleus] for x in found) == held
    assert [x for syllable in found for x in syllable.notes] == notes

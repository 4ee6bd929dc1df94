import pytest
from helpers import ROOT, shared_path

from sifivits import UserError
from sifivits.data_utils.filelist import find_audio, read_filelist

EXPECTED = [("a", "default", "Hello, café."), ("b c", "default", 'She said "no".')]
CLEAN = 'a|Hello, café.\nb c|She said "no".\n'


@pytest.fixture
def read(tmp_path):
    def read(text, list_format="auto", encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return read_filelist(tmp_path / "list.txt", list_format)

    return read


def cells(listing):
    return [(row.path, row.speaker, row.text) for row in listing.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("|", " | "),
        CLEAN.replace("|", "\t"),
        CLEAN.replace("|", ","),
        CLEAN.replace("\n", "|\n"),
        "path|text\n" + CLEAN,
        'a,"Hello, café."\nb c,"She said ""no""."\n,\n',
        '"a"|"Hello, café."\n"b c"|"She said ""no""."\n',
        'Text;File Name\nHello, café.;a\n"She said ""no"".";b c',
        'a|Hello, cafe.|Hello, café.\nb c|She said "no".|\n',
    ],
)
def test_ordinary_forms_give_the_same_rows(read, text, encoding):
    listing = read(text, encoding=encoding)
    assert cells(listing) == EXPECTED
    assert not listing.skipped


def test_a_pipe_or_a_quote_inside_the_text_stays(read):
    assert cells(read('a|one\nb|either|or\nc|"open\nd|"Quoted."\n'))[1:] == [
        ("b", "default", "either|or"),
        ("c", "default", '"open'),
        ("d", "default", '"Quoted."'),
    ]
    assert cells(read("a|ann|one\nb|7|either|or\n")) == [
        ("a", "ann", "one"),
        ("b", "7", "either|or"),
    ]


def test_extra_or_missing_columns_are_not_taken_for_text(read, caplog):
    rows = "a|ann|EN|one\nb|ann|EN|two\n"
    with pytest.raises(UserError, match="most rows have more columns"):
        read(rows)
    assert cells(read("path|speaker|language|text\n" + rows))[0] == ("a", "ann", "one")
    read("a|ann|\nb|ann|\nc|ann|\n")
    assert "the texts are only ann. Is a column missing?" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t")
def test_extra_columns_are_refused_with_any_delimiter(read, delimiter):
    with pytest.raises(UserError, match="most rows have more columns"):
        read("a|ann|EN|one\nb|ann|EN|two\n".replace("|", delimiter))


def test_header_names_the_columns_and_those_left_unread(read, caplog):
    assert cells(read("path|id|spk|mood|text\na|1|ann|sad|one\n")) == [("a", "ann", "one")]
    assert "and not 'id', 'mood'" in caplog.text


def test_every_bad_row_is_named_with_its_line(read):
    listing = read("a|ann|one\n\nno text\nb|two\nc|ann|\nd|bob|four\n|bob|five\ne||six\n")
    assert [row.line for row in listing.rows] == [1, 6]
    assert [skip.row.line for skip in listing.skipped] == [3, 4, 5, 7, 8]


def test_ambiguous_columns_name_the_setting(read):
    text = "a|Ann Lee|one\nb|Bob Ray|two\n"
    with pytest.raises(UserError, match=r"Set data\.format"):
        read(text)
    assert cells(read(text, "vits"))[0] == ("a", "Ann Lee", "one")
    assert cells(read(text, "ljspeech"))[0] == ("a", "default", "one")


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("\n \n", "utf-8", "is empty"),
        ("a.wav\nb.wav\n", "utf-8", "no line has a text"),
        ("a|one\nb|café\n", "latin-1", r"list\.txt:2: this is not UTF-8"),
    ],
)
def test_unreadable_lists(read, text, encoding, message):
    with pytest.raises(UserError, match=message):
        read(text, encoding=encoding)


@pytest.mark.parametrize("written", ["é.1", "e\u0301.1.flac", "wavs/é.1", "wavs\\é.1.flac"])
def test_audio_is_found_with_or_without_folder_and_extension(read, tmp_path, written):
    (tmp_path / "wavs").mkdir()
    (tmp_path / "wavs" / "é.1.flac").touch()
    found = find_audio(read(f"{written}|text").rows[0])
    assert found.samefile(tmp_path / "wavs" / "é.1.flac")


def test_example_lists():
    single, several = (
        read_filelist(ROOT / "filelists" / f"{n}.txt") for n in ("one_speaker", "two_speakers")
    )
    assert not single.skipped + several.skipped
    assert [len({row.speaker for row in each.rows}) for each in (single, several)] == [1, 2]


def test_lj_speech_gives_its_normalised_text():
    listing = read_filelist(shared_path("data/ljspeech/metadata.csv"))
    assert (len(listing.rows), {row.speaker for row in listing.rows}) == (32, {"default"})
    assert listing.rows[6].text.endswith("fourteen fifty-five,")

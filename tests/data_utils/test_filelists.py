import pytest
from helpers import ROOT, shared_path

from sifivits import UserError
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist

EXPECTED = [("a", "default", "Hello, café."), ("b c", "default", 'She said "no".')]
CLEAN = 'a|Hello, café.\nb c|She said "no".\n'


@pytest.fixture
def read(tmp_path):
    def read(text, list_format="auto", encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return read_filelist(tmp_path / "list.txt", list_format)

    return read


def cells(parsed):
    return [(row.path, row.speaker, row.text) for row in parsed.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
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
        'a|Hello, café.\nb c|"She said ""no""."\n',
        'a, "Hello, café."\nb c, "She said ""no""."\n',
        ';a;Hello, café.;\n;b c;"She said ""no"".";\n',
        'My corpus,\n,\nfile_name,transcription\na,"Hello,\ncafé."\nb c,"She said ""no""."\n',
        "My corpus\n# by me, at home | 2024\n" + CLEAN,
        "wav_filename|text\n" + CLEAN.replace("\nb", "\nwav_filename|text\nb"),
        CLEAN.replace("|", ":"),
        f"```text\n{CLEAN}```\n",
        'a|Hello, café.\nb c|"She said\n""no""."\n',
        '{"audio": {"path": "a"}, "text": "Hello, caf\\u00e9."}\n'
        '{"audio": "b c", "text": "She said \\"no\\".", "duration": 2}',
        'a|Hello, café.\n"b c|She said ""no"".",\n',
        '"a|Hello, café."\n"b c|She said ""no""."\n',
        'a|Hello, café.\n"b c|She said ""no""."\n',
        'a|Hello, cafe.|Hello, café.\nb c|She said "no".|\n',
    ],
)
def test_ordinary_forms_give_the_same_rows(read, text, encoding):
    parsed = read(text, encoding=encoding)
    assert cells(parsed) == EXPECTED
    assert not parsed.skipped


@pytest.mark.parametrize("list_format", ["auto", "vits", "ljspeech"])
def test_commas_in_a_text_are_not_columns(read, list_format):
    texts = ["If it rains, we stay.", "Well, then, we go.", "It is late."]
    for text in (
        "a|If it rains, we stay.,\nb|Well, then, we go.\nc|It is late.,,",  # from a spreadsheet
        "a,If it rains, we stay.\nb,Well, then, we go.\nc,It is late.",
    ):
        assert [row.text for row in read(text, list_format).rows] == texts
    assert cells(read("a,ann, One two.\nb,ann, Three four."))[1] == ("b", "ann", "Three four.")
    with pytest.raises(UserError, match=r"Separate the columns with \|"):
        read("a, If it rains, we stay.\nb, If not, we go.", list_format)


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
    rows = "a|ann|happy|one\nb|ann|happy|two\n"
    with pytest.raises(UserError, match="most rows have more columns"):
        read(rows)
    assert cells(read("path|speaker|mood|text\n" + rows))[0] == ("a", "ann", "one")
    read("a|ann|\nb|ann|\nc|ann|\n")
    assert "the texts are only ann. Is a column missing?" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t")
def test_extra_columns_are_refused_with_any_delimiter(read, delimiter):
    with pytest.raises(UserError, match="most rows have more columns"):
        read("a|ann|happy|one\nb|ann|happy|two\n".replace("|", delimiter))


def test_header_names_the_columns_and_those_left_unread(read, caplog):
    assert cells(read("path|id|spk|mood|text\na|1|ann|sad|one\n")) == [("a", "ann", "one")]
    assert "and not 'id', 'mood'" in caplog.text


def test_every_bad_row_is_named_with_its_line(read):
    parsed = read("a|ann|one\n\nno text\nb|two\nc|ann|\nd|bob|four\n|bob|five\ne||six\n")
    assert [row.line for row in parsed.rows] == [1, 6]
    assert [skip.row.line for skip in parsed.skipped] == [3, 4, 5, 7, 8]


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
        ('[\n {\n  "path": "a",\n  "text": "b, c"\n }\n]', "utf-8", "on a line of its own"),
        ("a.wav\nb.wav\n", "utf-8", "no line has a text"),
        ("One two.|a.wav\nThree.|b.wav", "utf-8", "the path is not the first column"),
        pytest.param("a|" + "x" * 200_000, "utf-8", "over 100,000 characters", id="long"),
    ],
)
def test_unreadable_lists(read, text, encoding, message):
    with pytest.raises(UserError, match=message):
        read(text, encoding=encoding)


@pytest.mark.parametrize("written", ["é.1", "e\u0301.1.flac", "wavs/é.1", "wavs\\é.1.flac"])
def test_audio_is_found_with_or_without_folder_and_extension(read, tmp_path, written):
    (tmp_path / "wavs").mkdir()
    (tmp_path / "wavs" / "é.1.flac").touch()
    found = find_audio(read(f"{written}|text").rows[0].path, tmp_path / "list.txt")
    assert found.samefile(tmp_path / "wavs" / "é.1.flac")


def test_a_path_whose_parts_are_normalised_differently(tmp_path):
    stored = tmp_path / "cafe\u0301" / "\u304c.mp3"
    stored.parent.mkdir()
    stored.touch()
    assert find_audio("caf\u00e9\\\u304b\u3099", tmp_path / "list.txt") == stored


@pytest.mark.parametrize("encoding", ["utf-8", "cp932", "utf-16-be"])
def test_jsut_and_ita(read, encoding):
    jsut = read(
        "A_1:水を買う,表:ソフト。\r\nA_2:東京、ロンドン,パリ\r\nA_3:晴れ\r\n", encoding=encoding
    )
    assert [row.text for row in jsut.rows] == [
        "水を買う,表:ソフト。",
        "東京、ロンドン,パリ",
        "晴れ",
    ]
    ita = read("A_1:1,000円。,センエン。\nA_2:嘘？,ウソ？\n", encoding=encoding)
    assert [(row.text, row.reading) for row in ita.rows] == [
        ("1,000円。", "センエン。"),
        ("嘘？", "ウソ？"),
    ]


@pytest.mark.parametrize("form", ["{};{}", "{}\t{}", '"{}","{}"', "{},{},,"])
def test_ita_from_a_spreadsheet(read, form):
    [row] = read(form.format("A_1:嘘？", "ウソ？")).rows
    assert (row.path, row.text, row.reading) == ("A_1", "嘘？", "ウソ？")


def test_a_reading_never_joins_the_text(read):
    parsed = read("a:雨です。,あめです。\nb:三時,3ジ\nc:晴れ", "ita")
    assert [row.text for row in parsed.rows] == ["雨です。", "晴れ"]
    assert "no reading in kana" in parsed.skipped[0].reason


def test_rows_that_share_an_uncut_file_are_skipped(read):
    parsed = read("path,start,end,text\na,0,2,one\na,2,4,two\nb,4,6,three")
    assert (cells(parsed), len(parsed.skipped)) == ([("b", "default", "three")], 2)


def test_a_drive_or_a_colon_in_the_text_is_not_jsut(read):
    assert cells(read("C:\\a.wav,Note: one\nC:\\b.wav,two"))[0] == (
        "C:\\a.wav",
        "default",
        "Note: one",
    )


def test_an_open_quote_does_not_swallow_the_next_row(read):
    for delimiter in ",\t":
        rows = read('a.wav|"One\nb.wav|two"\nc.wav|three'.replace("|", delimiter)).rows
        assert [row.text for row in rows] == ['"One', 'two"', "three"]


def test_a_first_row_without_text_is_no_title(read):
    assert [skip.row.line for skip in read("a.wav\nb|two\nc|three").skipped] == [1]


def test_names_that_never_repeat_are_doubted(read, caplog):
    assert cells(read("a|1|one\nb|2|two\nc|3|three"))[0] == ("a", "1", "one")
    assert "It is read as the speaker. Set data.format" in caplog.text


def test_overlong_rows_are_skipped(read):
    parsed = read(f"a|one\nb|{'x' * 5001}\nc|{'x' * 200_000}\nd|{'x' * 5000}")
    assert [row.path for row in parsed.rows] == ["a", "d"]
    reasons = [skip.reason for skip in parsed.skipped]
    assert ["the limit is 5,000" in reasons[0], "over 100,000" in reasons[1]] == [True, True]


def test_bad_json_lines_are_named(read):
    lines = [
        '{"path": "a", "text": "one"}',
        '{"path": "b", "text": ',
        '{"path": "c", "text": null}',
    ]
    lines += ['{"path": "d", "text": "four", "offset": 1.5}', '{"a":' * 9000]
    parsed = read("\n".join(lines))
    assert cells(parsed) == [("a", "default", "one")]
    assert [skip.row.line for skip in parsed.skipped] == [2, 3, 4, 5]


def test_a_folder_reports_what_has_no_partner(tmp_path):
    files = {"a.wav": "", "a.txt": "one\nline", "b.wav": "", "c.mid": "", "c.txt": "three"}
    files |= {"d.wav": "", "d.lab": "0 10 sil\n10 20 a\n", "._a.wav": "", "README.txt": "Hello"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    parsed = read_filelist(tmp_path)
    assert cells(parsed) == [("a.wav", "default", "one line")]
    assert [(skip.row.path, skip.reason[:12]) for skip in parsed.skipped] == [
        ("b.wav", "has no .txt "),
        ("c", "has no audio"),
        ("d.wav", "has labels w"),
    ]


def test_example_lists():
    single, several = (
        read_filelist(ROOT / "filelists" / f"{n}.txt") for n in ("one_speaker", "two_speakers")
    )
    assert not single.skipped + several.skipped
    assert [len({row.speaker for row in each.rows}) for each in (single, several)] == [1, 2]


def test_lj_speech_gives_its_normalised_text():
    parsed = read_filelist(shared_path("data/ljspeech/metadata.csv"))
    assert (len(parsed.rows), {row.speaker for row in parsed.rows}) == (32, {"default"})
    assert parsed.rows[6].text.endswith("fourteen fifty-five,")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Grüße aus Köln, schöne Männer.", "cp1252"), ("Привет, это моя первая запись.", "cp1251")],
)
def test_a_legacy_encoding_is_detected_and_named(read, caplog, text, encoding):
    assert read(f"a|{text}\n", encoding=encoding).rows[0].text == text
    assert encoding[2:] in caplog.text


def test_the_encoding_can_be_set_and_a_wrong_one_names_the_line(tmp_path):
    (tmp_path / "list.txt").write_bytes("a|one\nb|ő\n".encode("iso8859-2"))
    assert read_filelist(tmp_path / "list.txt", encoding="iso8859-2").rows[1].text == "ő"
    with pytest.raises(UserError, match=r"list\.txt:2: this line is not utf-8"):
        read_filelist(tmp_path / "list.txt", encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("It’s Tom’s résumés", "cp1252"), ("今天天气很好", "gbk"), ("안녕하세요", "euc-kr")],
)
def test_the_encoding_is_detected_although_shift_jis_would_decode_it(read, text, encoding):
    assert cells(read(f"a|{text}", encoding=encoding)) == [("a", "default", text)]

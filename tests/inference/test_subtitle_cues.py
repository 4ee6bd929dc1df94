from sifivits.inference.speech import TimedToken, write_timestamps


def test_a_cue_ends_neither_at_an_abbreviation_nor_after_a_moment(tmp_path):
    texts, starts = (
        ["Hello,", "Dr.", "Lee.", "It", "is", "5", "p.m.", "now."],
        [0, 0.7, 1, 1.3, 1.6, 1.9, 2.2, 2.5],
    )
    words = [TimedToken(text, at, at + 0.3) for text, at in zip(texts, starts, strict=True)]
    write_timestamps(tmp_path / "a.srt", words=words, phonemes=[])
    cues = (tmp_path / "a.srt").read_text(encoding="utf-8").strip().split("\n\n")
    assert [cue.splitlines()[2] for cue in cues] == ["Hello, Dr. Lee.", "It is 5 p.m. now."]

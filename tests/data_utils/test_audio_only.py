"""Recordings without transcripts are cut into pieces, and never hold validation audio."""

import itertools
import json

import numpy as np
import pytest
import soundfile
from helpers import record, varied_speech

from sifivits.audio import decoding
from sifivits.audio.recording import cut_into_pieces
from sifivits.cli import main
from sifivits.config.schema import TrainConfig
from sifivits.data_utils import synthetic
from sifivits.data_utils.filelists.formats import read_recordings
from sifivits.data_utils.preprocess.cache import Manifest
from sifivits.data_utils.preprocess.prepare import Inherited, prepare
from sifivits.data_utils.preprocess.split import SplitHistory, write_split
from sifivits.data_utils.sampler import BucketSampler, TrainProgress
from sifivits.utils.errors import UserError

RATE = synthetic.SAMPLE_RATE


def test_pieces_cover_the_recording_and_end_in_its_pauses(tmp_path):
    wave = varied_speech(31)
    pieces = list(cut_into_pieces(record(tmp_path / "a.flac", wave), RATE))
    np.testing.assert_allclose(np.concatenate([x.wave for x in pieces]), wave, atol=1e-4)
    assert all(3 <= len(piece.wave) / RATE <= 6.5 for piece in pieces)
    assert all(np.abs(piece.wave[-400:]).max() < 0.01 for piece in pieces[:-1])


def test_long_recordings_become_pieces_that_a_relaunch_does_not_decode(
    project, tmp_path, monkeypatch
):
    noise = np.random.default_rng(0).normal(scale=0.002, size=14 * RATE)
    record(
        tmp_path / "audio/low/day/a.mp3",
        np.concatenate([varied_speech(7), noise, varied_speech(7, 1)]),
        44100,
    )
    record(tmp_path / "audio/high/noise.wav", noise[: 2 * RATE])
    (tmp_path / "audio/high/broken.wav").write_bytes(b"RIFF")
    config = project.config(f"data.audio_only={tmp_path / 'audio'}", "data.max_seconds=2")
    manifest = Manifest(tmp_path / "manifest.jsonl")
    corpus = prepare(config, manifest=manifest)
    manifest.save()
    assert {piece.row.speaker for piece in corpus.audio_only} == {"low"}
    assert 13 < sum(piece.seconds for piece in corpus.audio_only) < 15
    assert not any(8 < x.row.span[0] < x.row.span[1] < 20 for x in corpus.audio_only)
    assert [skip.reason[:13] for skip in corpus.skipped] == ["cannot be dec", "has no speech"]
    assert corpus.train == prepare(project.config()).train

    monkeypatch.setattr(decoding, "_blocks", None)
    assert prepare(config, manifest=Manifest(manifest.path)) == corpus


def test_a_list_of_paths_names_recordings(tmp_path):
    record(tmp_path / "a.wav", varied_speech(1))
    (tmp_path / "list.txt").write_text("a.wav\n", encoding="utf-8")
    assert [row.path for row in read_recordings(tmp_path / "list.txt").rows] == ["a.wav"]


def test_pieces_belong_to_a_speaker_of_the_transcribed_clips(project, tmp_path, caplog):
    folder = record(tmp_path / "audio/ann/a.wav", varied_speech(2)).parents[1]
    with pytest.raises(UserError, match=r"'ann' are by no speaker of the voice \(high.* low\)"):
        prepare(project.config(f"data.audio_only={folder}"))
    named = prepare(project.config(f"data.audio_only=[{{path: {folder}, speaker: low}}]"))
    one_speaker = f"data.train=[{{path: {project.filelist}, speaker: bob}}]"
    single = prepare(project.config(one_speaker, f"data.audio_only={folder}"))
    assert [x.audio_only[0].row.speaker for x in (named, single)] == ["low", "bob"]
    with pytest.raises(UserError, match="'low' are by no speaker"):
        prepare(project.config(one_speaker, f"data.audio_only=[{{path: {folder}, speaker: low}}]"))
    record(folder / "cy/a.wav", varied_speech(2, 1))
    prepare(project.config(one_speaker, f"data.audio_only={folder}"))
    assert "'ann', 'cy', which are all taken as the voice's one speaker" in caplog.text


def test_validation_audio_that_an_earlier_launch_trained_on_gets_a_warning(
    project, tmp_path, caplog
):
    wave = varied_speech(8)
    recordings = f"data.audio_only={record(tmp_path / 'audio/low/a.wav', wave).parents[1]}"
    trained = frozenset(x.audio_hash for x in prepare(project.config(recordings)).audio_only)
    record(tmp_path / "val.wav", wave[RATE : 3 * RATE])
    (tmp_path / "val.txt").write_text("val.wav|low|ma so\n", encoding="utf-8")
    config = project.config(recordings, f"data.val={tmp_path / 'val.txt'}")
    for history in (SplitHistory(), SplitHistory(trained)):
        prepare(config, Inherited(history=history))
        assert ("already trained on 1 piece" in caplog.text) == bool(history.trained)


def test_no_piece_overlaps_a_validation_clip_that_was_cut_from_its_recording(
    project, tmp_path, caplog
):
    wave = varied_speech(40)
    record(tmp_path / "audio/low/long.mp3", 0.3 * wave, 22050)
    spans = [piece.span for piece in cut_into_pieces(tmp_path / "audio/low/long.mp3", RATE)]
    # One clip lies within a piece. The other starts only just before the end of a piece.
    cuts = [(spans[1][0] + 0.913, spans[1][0] + 1.9), (spans[4][1] - 0.5, spans[4][1] + 2.307)]
    for index, (start, end) in enumerate(cuts):
        record(tmp_path / f"{index}.wav", wave[round(start * RATE) : round(end * RATE)], 48000)
    (tmp_path / "val.txt").write_text("0.wav|low|ma\n1.wav|low|ma so", encoding="utf-8")
    settings = [f"data.audio_only={tmp_path / 'audio'}", f"data.val={tmp_path / 'val.txt'}"]
    kept = [piece.row.span for piece in prepare(project.config(*settings)).audio_only]
    assert [index for index, span in enumerate(spans) if span not in kept] == [1, 4, 5]
    assert "Validation audio is found in 3 pieces" in caplog.text


def test_alone_the_pieces_are_split_and_a_copy_of_a_held_out_piece_is_left_out(project, tmp_path):
    for name, seed in [
        ("ann/a.wav", 0),
        ("ann/copy.mp3", 0),
        ("bob/b.wav", 1),
        ("bob/copy.mp3", 1),
    ]:
        record(tmp_path / "audio" / name, varied_speech(10, seed))
    corpus = prepare(project.config("data.train=null", f"data.audio_only={tmp_path / 'audio'}"))
    assert (corpus.speakers, len(corpus.symbols), corpus.audio_only) == (["ann", "bob"], 0, [])
    [held_out] = corpus.val
    middle = np.mean(held_out.row.span)
    own = [piece.row.span for piece in corpus.train if piece.row.speaker == held_out.row.speaker]
    assert own
    assert not any(start < middle < end for start, end in own)

    write_split(corpus, project.config(), tmp_path / "corpus")
    [row] = read_recordings(tmp_path / "corpus/val.csv").rows
    assert row.speaker == held_out.row.speaker
    assert soundfile.info(tmp_path / "corpus" / row.path).frames == 256 * held_out.frames


def test_alone_the_transcripts_of_a_validation_list_are_ignored(project, tmp_path):
    record(tmp_path / "audio/a.wav", varied_speech(8))
    settings = ["data.train=null", f"data.audio_only={tmp_path / 'audio'}"]
    arguments = project.arguments(*settings, f"data.val={project.filelist}")
    assert main(["prepare", *arguments, "--json", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (report["kept"], report["speakers"], report["skipped"]) == (14, ["default"], [])
    assert report["audio_only_seconds"] == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize(("pieces", "count"), [(1, 1), (20, 2), (900, 4)])
def test_each_rank_draws_its_own_pieces_in_proportion_to_their_length(pieces, count):
    config, frames = TrainConfig(batch_size=4), np.full(40, 100)

    def draws(rank, start=TrainProgress(), lengths=(100,) * pieces):  # noqa: B008
        sampler = BucketSampler(
            frames, config, symbols=frames, piece_frames=lengths, rank=rank, ranks=2
        )
        return [*itertools.islice(sampler.draws(start), 8), *sampler.trial_draws()]

    first, second = draws(0), draws(1)
    assert {len(draw.pieces) for draw in first + second} == {count}
    assert [draw._replace(pieces=()) for draw in first] == draws(0, lengths=())
    assert draws(0, first[2].after)[:5] == first[3:8]
    if pieces > 1:
        assert not any({*a.pieces} & {*b.pieces} for a, b in zip(first, second, strict=True))
        assert len({tuple(draw.pieces) for draw in first}) > 6

import numpy as np
import pytest
import soundfile
from helpers import ROOT, config_of, shared_path
from hypothesis import given
from hypothesis import strategies as st

from sifivits.config.schema import TrainConfig
from sifivits.data_utils.sampler import (
    LENGTHS_PER_OCTAVE,
    BucketSampler,
    choose_shapes,
    padded_length,
)


def test_padded_lengths_are_few_and_close():
    padded = {length: padded_length(length) for length in range(1, 4097)}
    assert len({padded[length] for length in range(1025, 2049)}) <= LENGTHS_PER_OCTAVE
    assert all(0 <= size - length < max(8, length / 32) for length, size in padded.items())


@pytest.mark.parametrize("recipe", ["cpu", "22khz", "44khz"])
def test_little_of_a_real_corpus_is_padding(recipe):
    config, waves = config_of(recipe), shared_path("data/arctic_slt/wavs").iterdir()
    rate = config.audio.sample_rate / config.audio.hop_length
    frames = np.ceil([soundfile.info(path).duration * rate for path in sorted(waves)]).astype(int)
    batches = BucketSampler(frames, config.train).epoch(1)
    padded = sum(len(batch) * padded_length(int(frames[batch].max())) for batch in batches)
    assert sum(frames[batch].sum() for batch in batches) > 0.95 * padded


def test_a_few_fixed_shapes_hold_every_batch_with_the_least_padding():
    frames = np.array([100] * 50 + [104] * 2 + [300] * 50 + [500])
    alone = np.arange(len(frames))[:, None]
    assert choose_shapes(frames, frames // 3, alone, 3) == ((104, 40), (304, 104), (504, 168))
    assert choose_shapes(frames, frames // 3, np.split(alone[:, 0], [52]), 3) == (
        (104, 40),
        (504, 168),
    )


def test_every_batch_of_a_gpu_has_had_a_trial_and_keeps_the_limit(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from batch_shapes import simulate

    for name, figures in simulate(epochs=2):
        assert figures.most_frames <= figures.trial_frames <= 32_000, name
        assert (figures.fast_share, figures.padding <= 0.15) == (1, True), name


@given(
    frames=st.lists(st.integers(1, 500), min_size=1, max_size=120),
    batch_size=st.integers(1, 9),
    ranks=st.integers(1, 3),
    budget=st.integers(504, 3000),
)
def test_with_fixed_shapes_every_clip_is_used(frames, batch_size, ranks, budget):
    frames, config = np.array(frames), TrainConfig(batch_size=batch_size, max_batch_frames=budget)
    sampler = BucketSampler(frames, config, symbols=frames, ranks=ranks)
    tried, batches = {(x.shape, len(x.clips)) for x in sampler.trial_draws()}, sampler.epoch(1)
    assert set(np.concatenate(batches)) == set(range(len(frames)))
    for batch in batches:
        shape, size = sampler.shape_of(batch), len(batch) // ranks
        assert (shape, size) in tried
        assert frames[batch].max() <= shape.frames <= budget / size

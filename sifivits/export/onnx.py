"""Export of a synthesizer as one ONNX graph from ids to audio.

`docs/export.md` lists the inputs of the graph. This module also holds the graph's own seeded
noise.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sifivits.batch import TextBatch
from sifivits.commons import LOOP_SAMPLES, Noise, noise_loops, pad_replicate
from sifivits.controls import NO_CONTROLS, ProsodyControls
from sifivits.export.rewrites import conv1d_to_conv2d, make_optional
from sifivits.inference.backends.torch import TorchBackend, build_synthesizer
from sifivits.models.speakers import mix_median_f0
from sifivits.models.synthesizer import Synthesizer
from sifivits.utils.extras import import_optional

OPSET = 18
PRIME = 2**31 - 1  # its square fits an int64
ANY_SEED = -1
OPTIONAL_INPUTS = {
    "pitch": np.zeros(1, np.float32),
    "seed": np.full(1, ANY_SEED, np.int64),
    **NO_CONTROLS._asdict(),
}
# The inputs whose second axis is dynamic, with the name of that axis. Each prosody control has its
# own axis, because a control may be a single value.
LENGTHS = dict.fromkeys(("input", "tones", "context"), "ids") | {
    name: f"{name}_length" for name in ProsodyControls._fields if name != "intonation"
}


def build_graph(backend: TorchBackend, defaults: dict[str, Any]) -> Any:
    """Return an `onnx.ModelProto` with its weights. `defaults` overrides `OPTIONAL_INPUTS`."""
    for module in ("onnx", "onnxscript"):
        import_optional(module, "onnx")
    inputs = {
        "input": torch.zeros(1, 23, dtype=torch.int64),
        "input_lengths": torch.tensor([23]),
        "scales": torch.ones(3),
        **{name: torch.tensor(value) for name, value in OPTIONAL_INPUTS.items()},
    }
    for name in LENGTHS.keys() & OPTIONAL_INPUTS.keys():
        inputs[name] = inputs[name].repeat(1, 2)  # a length of 1 would be traced as fixed
    if len(backend.voice.speakers) > 1:
        inputs["sid"] = torch.tensor([0])
    config = backend.voice.config.model
    if config.tones:
        inputs["tones"] = torch.zeros_like(inputs["input"])
    if len(config.languages or ()) > 1:
        inputs["lid"] = torch.tensor([0])
    if config.context_channels:
        inputs["context"] = torch.zeros(*inputs["input"].shape, config.context_channels)
    # torch 2.11 cannot trace oneDNN's choice of a kernel, which depends on the number of frames.
    with _silence_exporter(), torch.backends.mkldnn.flags(enabled=False):
        program = torch.onnx.export(
            ExportWrapper(backend).eval(),
            kwargs=inputs,
            dynamic_shapes={
                name: {1: LENGTHS[name]} if name in LENGTHS else None for name in inputs
            },
            output_names=["output", "durations", "f0"],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.producer_name = "sifivits"
    for node in model.graph.node:
        del node.metadata_props[:]  # these are stack traces, which contain local paths
    conv1d_to_conv2d(model.graph)
    make_optional(model.graph, OPTIONAL_INPUTS | defaults)
    return model


class ExportWrapper(nn.Module):
    """`Synthesizer.infer` with the inputs of Piper's runtime, all as tensors."""

    def __init__(self, backend: TorchBackend) -> None:
        super().__init__()
        self.synthesizer, self.speakers = _for_export(backend), len(backend.voice.speakers)
        self.median_f0 = nn.Buffer(backend.median_f0.cpu())
        self.loops = nn.Buffer(noise_loops(len(backend.voice.config.signal_types)))

    def forward(
        self,
        input: Tensor,
        input_lengths: Tensor,
        scales: Tensor,
        pitch: Tensor,
        seed: Tensor,
        blend: Tensor,
        stretches: Tensor,
        shifts: Tensor,
        intonation: Tensor,
        given_durations: Tensor,
        given_f0: Tensor,
        given_voicing: Tensor,
        style: Tensor,
        sid: Tensor | None = None,
        tones: Tensor | None = None,
        lid: Tensor | None = None,
        context: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return audio [1, 1, samples], each id's frame count [1, ids], and F0 [1, frames]."""
        seed = torch.where(seed == ANY_SEED, (torch.rand(1) * 2**24).long(), seed)
        unit_noise = HashedNoise(loops=self.loops, seed=seed)
        # The text encoder reads only the inputs that it was built for, and those are never None.
        text_batch = TextBatch(input, *(cast(Tensor, tensor) for tensor in (tones, lid, context)))
        controls = ProsodyControls(
            blend, stretches, shifts, intonation, given_durations, given_f0, given_voicing, style
        )
        speaker_id = torch.zeros_like(input_lengths) if sid is None else sid
        chosen = (torch.arange(self.speakers) == speaker_id[:, None]).float()
        weights = torch.where(blend.sum() > 0, pad_replicate(blend, self.speakers), chosen)
        output = self.synthesizer.infer(
            text_batch,
            self.synthesizer.embeddings.mix(weights, style),
            unit_noise.scaled(scales[0]),
            semitones=pitch,
            stretch=scales[1],
            controls=controls,
            median_f0=mix_median_f0(weights, self.median_f0),
            duration_noise=unit_noise.scaled(scales[2]),
            excitation_noise=ExcitationNoise(
                scales[0], loops=self.loops, seed=seed, draws=unit_noise.draws
            ),
        )
        return output.audio[None, None], output.durations[None], output.f0[None]


@dataclass(frozen=True, kw_only=True)
class HashedNoise(Noise):
    """Noise that is a function of a seed, because ONNX's random operators take no seed per run."""

    loops: Tensor  # [channels, LOOP_SAMPLES] of Gaussian values to pick from
    seed: Tensor  # [1]
    draws: Iterator[int] = field(default_factory=count)  # counts calls, so that each call differs

    def like(self, other: Tensor) -> Tensor:
        key = _hash(_hash(self.seed % PRIME) + next(self.draws))
        picks = _hash(torch.arange(other.numel()) + key) % LOOP_SAMPLES
        return self.scale * self.loops[0].gather(0, picks).reshape(other.shape)


@dataclass(frozen=True, kw_only=True)
class ExcitationNoise(HashedNoise):
    """Unit noise [1, channels, samples]. It is random, or equal to `FixedNoise` at scale 0."""

    def like(self, other: Tensor) -> Tensor:
        positions = torch.arange(other.shape[2]) % LOOP_SAMPLES
        fixed = self.loops[: other.shape[1]].index_select(1, positions)
        drawn = HashedNoise(loops=self.loops, seed=self.seed, draws=self.draws).like(other)
        return torch.where(torch.as_tensor(self.scale) > 0, drawn, fixed)


def _hash(numbers: Tensor) -> Tensor:
    for addend in (1_013_904_223, 362_436_069, 521_288_629):
        numbers = (numbers + addend) % PRIME
        numbers = (numbers * numbers) % PRIME
    return numbers


def _for_export(backend: TorchBackend) -> Synthesizer:
    """Return a copy with weight norm folded in, and without the modules that only training uses."""
    # Build a new model, because a deep copy would share the parametrized layers' classes.
    folded = build_synthesizer(backend.voice)
    folded.load_state_dict(backend.synthesizer.state_dict())
    del folded.autoencoder.posterior_encoder, folded.autoencoder.latent_to_mel
    for layer in list(folded.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
    folded.autoencoder.vocoder.prepare_for_export()
    return folded.requires_grad_(False)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings about its internals. The parity check verifies the result."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)

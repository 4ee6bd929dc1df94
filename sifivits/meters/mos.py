"""A prediction of listeners' mean opinion score (MOS). It is not a listening test."""

import contextlib
import io
from types import ModuleType

import numpy as np
import soxr
import torch

from sifivits.meters.pitch import Signal
from sifivits.utils.extras import from_extra, standing_in

RATE = 16000


class DistillMos:
    """Microsoft's Distill-MOS (Stahl and Gamper, 2025), from 1 to 5. It hears up to 8 kHz."""

    def __init__(self, device: str = "cpu") -> None:
        # Only its command line uses torchaudio, which fails to import beside a CPU build of torch.
        with standing_in(ModuleType("torchaudio")):
            library = from_extra("distillmos", "eval")
        # It prints the path of its weights, and draws random ones first.
        with contextlib.redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):
            self._model = library.ConvTransformerSQAModel().eval().to(device)
        self._model.cnn.to(memory_format=torch.channels_last)  # faster on a CPU
        self._device = device

    @torch.no_grad()
    def __call__(self, wave: Signal, sample_rate: int) -> float:
        samples = soxr.resample(wave.astype(np.float32), sample_rate, RATE)
        return float(self._model(torch.from_numpy(samples)[None].to(self._device)))

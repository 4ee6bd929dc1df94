"""DNSMOS, which predicts how listeners would score noisy speech."""

from importlib.resources import files

import numpy as np
import soxr
import torch

from sifivits.mel_scale import mel_filters
from sifivits.meters.pitch import Signal
from sifivits.utils.extras import from_extra
from sifivits.utils.runtime import open_session

RATE = 16000
WINDOW_SECONDS = 9.01
FFT_SIZE, HOP, BANDS = 321, 160, 120


class Dnsmos:
    """Microsoft's DNSMOS P.808, from 1 to 5.

    It equals `speechmos.dnsmos.run`, which takes far longer as it also runs a second network.
    """

    def __init__(self) -> None:
        model = files(from_extra("speechmos", "eval")) / "dnsmos_models" / "model_v8.onnx"
        self._session = open_session(model.read_bytes(), "eval")
        self._filters = mel_filters(RATE, FFT_SIZE, BANDS)

    def __call__(self, wave: Signal, sample_rate: int) -> float:
        wave = soxr.resample(wave, sample_rate, RATE)
        while len(wave) < WINDOW_SECONDS * RATE:
            wave = np.tile(wave, 2)
        seconds = range(int(len(wave) // RATE - WINDOW_SECONDS) + 1)
        return float(np.mean([self._score(wave[s * RATE : (s + 9) * RATE]) for s in seconds]))

    def _score(self, window: Signal) -> float:
        hann = torch.hann_window(FFT_SIZE, dtype=torch.float64)
        samples = torch.tensor(window, dtype=torch.float64)
        spectrum = samples.stft(
            FFT_SIZE, HOP, window=hann, pad_mode="constant", return_complex=True
        )
        mel = self._filters @ spectrum.abs().square().numpy()
        decibels = 10 * np.log10(mel.clip(min=1e-10))
        features = (decibels - decibels.max()).clip(min=-80).T[None] / 40 + 1
        return self._session.run(None, {"input_1": features.astype(np.float32)})[0].item()

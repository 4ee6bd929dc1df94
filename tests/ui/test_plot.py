import numpy as np
import pytest
from matplotlib.colors import to_rgb

from sifivits import Speech
from sifivits.ui.plot import F0_COLOUR, render_speech


@pytest.mark.parametrize("hz", [200, 600])
def test_the_curve_lies_on_the_first_harmonic(hz):
    tone = 0.1 * np.sin(2 * np.pi * hz * np.arange(16000) / 16000, dtype=np.float32)
    f0 = np.repeat(np.float32([hz, 0]), 31)
    picture = render_speech(Speech(tone, 16000, f0)).astype(int)
    left, right = (picture[:, picture.shape[1] * part // 4] for part in (1, 3))
    curve = np.flatnonzero(np.abs(left - 255 * np.array(to_rgb(F0_COLOUR))).sum(1) < 10)
    brightness = np.where(np.ptp(right, axis=1) > 0, right.sum(1), 0)  # the frame is grey
    assert abs(curve.mean() - np.flatnonzero(brightness == brightness.max()).mean()) < 3

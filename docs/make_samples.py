"""Makes the README's samples and figure: python docs/make_samples.py VOICE"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sifivits import Voice

TEXT = "This voice was trained in half an hour, and it speaks at any pitch."
SHIFTS = {"lower": -6, "plain": 0, "higher": 6}
FOLDER = Path(__file__).with_name("samples")


def main() -> None:
    voice = Voice.load(sys.argv[1])
    figure = Figure(figsize=(12, 3), layout="constrained")
    panels = figure.subplots(1, len(SHIFTS), sharey=True)
    for axes, (name, shift) in zip(panels, SHIFTS.items(), strict=True):
        speech = voice.say(TEXT, pitch=shift, seed=0)
        speech.save(FOLDER / f"{name}.wav")
        axes.specgram(
            speech.audio, NFFT=768, Fs=voice.sample_rate, noverlap=704, vmin=-100, vmax=-30
        )
        seconds = np.linspace(0, speech.seconds, len(speech.f0))
        axes.plot(seconds, np.where(speech.f0 > 0, speech.f0, np.nan), "r", label="F0 asked for")
        axes.set(title=f"--pitch {shift}", xlabel="seconds", ylim=(0, 3000))
    panels[0].set(ylabel="Hz")
    panels[0].legend(loc="upper left")
    figure.savefig(FOLDER / "pitch.jpg", pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()

"""Train a voice: `python train_tts_synthesizer.py -c CONFIG`, the same as `sifivits train`."""

import sys

from sifivits.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

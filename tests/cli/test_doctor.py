import importlib.metadata

import torch

from sifivits.cli import main


def test_doctor(capsys, monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda x: version(x.replace("wandb", "-")))
    assert main(["doctor"]) == 0
    said = capsys.readouterr().out
    assert f"torch {version('torch')}" in said
    assert "Extra wandb: missing; pip install wandb" in said
    assert ("GPU 0" if torch.cuda.is_available() else "none can be used, because ") in said
    assert ": ok (" in said.splitlines()[-1]
    assert "bandwidth" not in said

import httpx
import numpy as np
from helpers import TINY, config_of

from sifivits import UserError
from sifivits.training.validation import SpeechScorer, SpokenText

SPOKEN = [SpokenText("Hello there.", np.zeros(16000, np.float32))]


def test_scoring_takes_at_most_its_share_of_the_time(monkeypatch):
    now = [0.0]

    class SlowAsr:
        def __init__(self, language):
            self.language = language

        def __call__(self, wave, rate):
            now[0] += 20
            return "HELLO THEIR"

    monkeypatch.setattr("sifivits.training.validation.AsrModel", SlowAsr)
    monkeypatch.setattr("sifivits.training.validation.DistillMos", lambda: lambda *_: 3.5)
    scorer, results = SpeechScorer(config_of(TINY, "data.language=en-us"), lambda: now[0]), []
    for _ in range(40):
        now[0] += 50
        results.append(scorer(SPOKEN, bool))
        assert scorer.spent <= 0.1 * now[0]
    assert scorer.spent > 0.08 * now[0]
    assert next(filter(None, results)) == {"val/mos": 3.5, "val/character_error": 2 / 11}


def test_scoring_waits_while_the_budget_has_no_time_to_spare(monkeypatch):
    monkeypatch.setattr("sifivits.training.validation.DistillMos", lambda: lambda *_: 3.5)
    config, clock = config_of(TINY, "data.frontend=phonemes"), iter(range(0, 10**6, 10**4))
    scorer = SpeechScorer(config, clock.__next__, spare_seconds=iter([1, 10**4]).__next__)
    assert [scorer(SPOKEN, bool), scorer(SPOKEN, bool)] == [{}, {"val/mos": 3.5}]


def test_a_model_that_cannot_be_loaded_does_not_end_the_run(monkeypatch, caplog):
    def offline():
        raise UserError("There is no network.")

    monkeypatch.setattr("sifivits.training.validation.DistillMos", offline)
    scorer = SpeechScorer(config_of(TINY), iter(range(0, 10**6, 10**4)).__next__)
    assert [scorer(SPOKEN, bool), scorer(SPOKEN, bool)] == [{}, {}]
    assert caplog.text.count("There is no network") == 1


def test_a_dropped_download_does_not_stop_the_run(project, monkeypatch, caplog):
    def dropped(*_, **__):
        raise httpx.RemoteProtocolError("peer closed the connection")

    monkeypatch.setattr("transformers.AutoProcessor.from_pretrained", dropped)
    monkeypatch.setattr("sifivits.training.validation.DistillMos", lambda: lambda *_: 4.0)
    scorer = SpeechScorer(project.config("data.language=en-us"), iter([0, 10**6, 10**6]).__next__)
    assert scorer([SpokenText("ma", np.zeros(16000))], bool) == {}
    assert "cannot be loaded (peer closed the connection)" in caplog.text

import json
import shutil

from helpers import ROOT

from sifivits.ui.about import about


def test_a_step_without_figures_gets_a_reason_and_the_latest_figures(run):
    def after(*rows):
        with (run / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        return about(run / "G_100.pth").splitlines()

    assert "because its folder has no metrics.jsonl" in about(run / "G_100.pth")
    reason, figures, *_ = after({"step": 10, "loss/mel": 3})
    assert reason.startswith("Step 100 was saved, but has not been validated")
    assert "every 1,200 steps" in reason
    assert figures.startswith("No step of this run has figures yet")
    lines = after(
        {"step": 20, "val/mel": 2.5}, {"step": 50, "val/mel": 1.5}, {"step": 90, "val/mel": None}
    )
    latest = "Measured by validation at step 50, the run's latest validated step: mel 1.5"
    assert lines[:2] == [reason, latest]
    lines = after({"step": 100, "val/mel": 1.25}, {"step": 150, "val/mel": 1})
    assert lines[0] == "Measured by validation: mel 1.25"
    assert lines[1].startswith("Speaker 0")


def test_an_export_does_not_borrow_the_figures_of_its_folder(run):
    (run / "metrics.jsonl").write_bytes(b'{"step": 100, "val/mel": 7.25}\n')
    text = about(shutil.copy(ROOT / "tests/format_1/G_20.pth", run / "voice.pth"))
    assert text.startswith("This file holds no validation figures.")
    assert "7.25" not in text

import pytest

from sifivits.piper.files import provenance_of


@pytest.mark.parametrize(
    ("training", "bases"),
    [
        ("Trained from scratch.", {}),
        (
            "Finetuned from U.S. English lessac voice. It took a day.",
            {"U.S. English lessac voice": True},
        ),
        ("It started as the lessac checkpoint.", {"lessac": True}),
        ("Fine-tuned for 1.5k epochs from Kristin", {"Kristin": False}),
    ],
)
def test_the_terms_of_a_voices_base_are_kept(training, bases, tmp_path):
    card = f"* License: CC0\n\n## Training\n\n{training}\n"
    (tmp_path / "MODEL_CARD").write_text(card, encoding="utf-8")
    origin = provenance_of("a.onnx", tmp_path / "a.onnx")
    assert "CC0" in origin.licence
    assert {base.name: "research only" in base.licence for base in origin.bases} == bases

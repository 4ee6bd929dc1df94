import pytest

from sifivits.checkpoint.provenance import Provenance, Terms
from sifivits.importing.licences import allowance, card_provenance
from sifivits.importing.piper_files import provenance_of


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
    origin = provenance_of("a", tmp_path / "a.onnx")
    assert "CC0" in origin.licence
    assert {base.name: "research only" in base.licence for base in origin.bases} == bases


@pytest.mark.parametrize(
    ("name", "header", "allowed"),
    [
        ("mine", "license: mit", "allows commercial use, with credit"),
        ("mine", "license:\n- cc-by-nc-sa-4.0", "does not allow commercial use"),
        ("mine", "license: mit\nbase_model: facebook/mms-tts-yor", "does not allow commercial use"),
        ("hf:facebook/mms-tts-eng", "", "does not allow commercial use"),
        ("mine", "license:\nbase_model: mit/voice", "may limit your use, so read it first"),
        ("mine", "language: en", "may limit your use, so read it first"),
    ],
)
def test_the_licence_comes_from_the_header_of_a_model_card(name, header, allowed, tmp_path):
    (tmp_path / "README.md").write_text(f"---\n{header}\n---\nlicense: cc0\n", encoding="utf-8")
    assert allowance(card_provenance(name, tmp_path / "G.pth", looks_like_mms=False)) == allowed


@pytest.mark.parametrize(
    ("licences", "allowed"),
    [
        (["The data: CC0"], "any use"),
        (["https://creativecommons.org/licenses/by-sa/4.0/"], "under the same licence"),
        (["CC0", "See the MODEL_CARD of that voice"], "read it first"),
        (["CC BY 4.0", "Its recordings are for research only"], "only research"),
    ],
)
def test_the_strictest_licence_of_a_voice_and_its_bases_counts(licences, allowed):
    bases = [Terms(name="base", licence=licence) for licence in licences[1:]]
    assert allowed in allowance(Provenance(licence=licences[0], bases=bases))

"""The licence that a voice's model card states, and what a licence allows."""

import re
from pathlib import Path

from sifivits.checkpoint.provenance import Provenance
from sifivits.utils.files import read_text

MMS_LIMIT = "MMS voices, and voices that are made from them, are for non-commercial use only"
MMS_CREDIT = "Meta's Massively Multilingual Speech (MMS) project"
# From the strictest licence to the freest. A text that names several gets the strictest.
LIMITS = {
    r"research only": "allows only research",
    r"\bnc\b|non-?commercial": "does not allow commercial use",
    r"\bnd\b|no-?deriv": "does not allow you to share a voice that you make from it",
}
PERMISSIONS = {
    r"\bsa\b|share-?alike|\ba?gpl": "allows commercial use, with credit and under the same licence",
    r"\bcc.?by\b|licenses/by\b|\bmit\b|\bapache\b|\bbsd\b": "allows commercial use, with credit",
    r"\bcc.?0\b|public.?domain|unlicense": "allows any use",
}
UNCLEAR = "may limit your use, so read it first"
STRICTEST_FIRST = [*LIMITS.values(), UNCLEAR, *PERMISSIONS.values()]


def card_provenance(name: str, weights: Path, *, looks_like_mms: bool) -> Provenance:
    header, credit = card_header(weights), f"The voice {name}"
    licence = stated_licence(header) or "The voice's files state no licence"
    if name.startswith("hf:facebook/mms-tts-"):
        return Provenance(licence=f"CC BY-NC 4.0. {MMS_LIMIT}", credit=f"{credit}, of {MMS_CREDIT}")
    if looks_like_mms or "mms-tts" in name + header:
        licence += f". It appears to come from {MMS_CREDIT}. {MMS_LIMIT} (CC BY-NC 4.0)"
    return Provenance(licence=licence, credit=credit)


def card_header(weights: Path) -> str:
    """The YAML header of the model card beside the weights, or at the top of their repository."""
    tops = [folder for folder in weights.parents if folder.parent.name == "snapshots"]
    paths = (folder / "README.md" for folder in (weights.parent, *tops))
    cards = (read_text(path).lstrip() for path in paths if path.is_file())
    return next((card.partition("\n---")[0] for card in cards if card.startswith("---")), "")


def stated_licence(header: str) -> str:
    key = r"^license(?:_name|_link)?:(?:\s*-)? *"  # its value may be a list
    return ", ".join(re.findall(key + r"""["']?([^"'\s][^"'\n]*)""", header, re.MULTILINE))


def allowance(origin: Provenance) -> str:
    """Continue "Its licence ...", for the terms of a voice together with those of its bases."""
    rules = (LIMITS | PERMISSIONS).items()
    texts = [origin.licence, *(base.licence for base in origin.bases)]
    found = (
        next((words for rule, words in rules if re.search(rule, text or "", re.I)), UNCLEAR)
        for text in texts
    )
    return min(found, key=STRICTEST_FIRST.index)

"""Choosing a published voice of the corpus's language as the base, for `sifivits init`."""

import logging
from typing import NamedTuple

import langcodes
from pydantic import BaseModel

from sifivits.checkpoint import builtin
from sifivits.checkpoint.files import load_generator
from sifivits.checkpoint.provenance import Provenance
from sifivits.config.schema import BUILT_IN_VOICE, PIPER_PREFIX
from sifivits.importing import piper_files
from sifivits.importing.licences import STRICTEST_FIRST, allowance, card_provenance
from sifivits.text.languages import UNKNOWN_LANGUAGE, base_language, normalize_tag
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_json
from sifivits.utils.hub import HUB_PREFIX, download

log = logging.getLogger(__name__)

COMPARED_VOICES = 4  # each costs two small downloads
# MMS names these by another code than ISO 639-2 does, mostly that of one language in the group.
MMS_CODES = {"sw": "swh", "ms": "zlm", "or": "ory", "fil": "tgl"}
REGIONS = {"pt": "pt-pt", "nb": "no-no"}  # espeak's `pt` is European, and Piper has no `nb`


class BaseChoice(NamedTuple):
    name: str
    frontend: str
    origin: Provenance

    @property
    def terms(self) -> str:
        licences = [self.origin.licence, *(f"{x.name}: {x.licence}" for x in self.origin.bases)]
        stated = " ".join("; ".join(filter(None, licences)).split())
        return f"Its licence {allowance(self.origin)} ({stated})."


class _Language(BaseModel):
    code: str


class _PiperEntry(BaseModel):
    language: _Language
    quality: str
    num_speakers: int


def choose_base(frontend: str, language: str) -> BaseChoice:
    """Prefer the freest licence. A voice counts only if its description can be downloaded."""
    if frontend in ("espeak", "chars") and base_language(language) != "en":
        piper, mms = _piper_names(language) if frontend == "espeak" else [], _mms_names(language)
        for names in (piper, mms):
            if found := list(filter(None, map(_confirmed, names))):
                return max(found, key=lambda base: STRICTEST_FIRST.index(allowance(base.origin)))
        log.warning(
            "No usable base voice for %s could be downloaded (tried: %s), so the English one is "
            "named. If you are offline, run the command again with a connection.",
            language,
            some_of([*piper, *mms]) or "none",
        )
    origin = load_generator(builtin.FILES["G"], verify=False).voice.provenance
    return BaseChoice(BUILT_IN_VOICE, frontend, Provenance(licence=origin.licence))


def _confirmed(name: str) -> BaseChoice | None:
    try:
        if name.startswith(HUB_PREFIX):
            path = download(name.removeprefix(HUB_PREFIX), "config.json")
            return BaseChoice(name, "chars", card_provenance(name, path, looks_like_mms=True))
        path = piper_files.download_description(voice := name.removeprefix(PIPER_PREFIX))
        config = read_json(path, piper_files.PiperConfig, "That voice is not used.")
    except UserError:
        return None  # `choose_base` reports it, if no other voice can be used either
    if config.phoneme_type != "espeak" or config.vowel_clusters:
        return None
    return BaseChoice(name, "espeak", piper_files.provenance_of(voice, path))


def _piper_names(language: str) -> list[str]:
    try:
        path = download(piper_files.REPOSITORY, "voices.json")
        index = read_json(path, dict[str, _PiperEntry], "Remove it, and run the command again.")
    except UserError as error:
        log.warning("%s", error)
        return []
    codes = {name: normalize_tag(entry.language.code) for name, entry in index.items()}
    tag = _with_region(language)
    names = [name for name in index if base_language(codes[name]) == base_language(tag)]
    names = [name for name in names if codes[name] == tag] or names
    names.sort(key=lambda name: (index[name].quality != "medium", index[name].num_speakers > 1))
    return [PIPER_PREFIX + name for name in names[:COMPARED_VOICES]]


def _mms_names(language: str) -> list[str]:
    if not langcodes.tag_is_valid(code := base_language(language)) or code == UNKNOWN_LANGUAGE:
        return []
    own_code = MMS_CODES.get(code) or langcodes.get(code).to_alpha3()
    return [f"{HUB_PREFIX}facebook/mms-tts-{own_code}"]


def _with_region(language: str) -> str:
    """Without a region, a language has its most likely one, as `nl` has `nl-nl`."""
    tag = REGIONS.get(tag := normalize_tag(language), tag)
    if "-" in tag or not langcodes.tag_is_valid(tag):
        return tag
    return normalize_tag(f"{tag}-{langcodes.get(tag).maximize().territory}")

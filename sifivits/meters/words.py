"""What a recogniser hears, and how far that is from the text."""

from collections.abc import Sequence

import numpy as np
import soxr
import torch

from sifivits.meters.normalization import normalized_pair
from sifivits.meters.pitch import Signal
from sifivits.utils.errors import UserError
from sifivits.utils.extras import from_extra

# For English, one without a language model, which would mend what the voice got wrong.
ENGLISH, MULTILINGUAL = "facebook/wav2vec2-base-960h", "openai/whisper-small"
UNSPACED = {"ja", "km", "lo", "my", "th", "yue", "zh"}  # so their words cannot be counted
WHISPER_SECONDS = 30  # it hears no more at a time
WHISPER_CODES = {"cmn": "zh", "nb": "no"}  # where espeak's differ


class Recogniser:
    """A CTC or Whisper model, by its name on Hugging Face or its folder."""

    def __init__(self, language: str, name: str | None = None, device: str = "cpu") -> None:
        code = language.lower().replace("_", "-").partition("-")[0]
        code = WHISPER_CODES.get(code, code)
        self.language = code
        self.counts_words = code not in UNSPACED
        self.name = name or (ENGLISH if code == "en" else MULTILINGUAL)
        for module in ("jiwer", "num2words"):  # now, and not after all the listening
            from_extra(module, "eval")
        transformers = from_extra("transformers", "eval")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._processor = transformers.AutoProcessor.from_pretrained(self.name)
            self._whisper = (
                transformers.AutoConfig.from_pretrained(self.name).model_type == "whisper"
            )
            kind = "AutoModelForSpeechSeq2Seq" if self._whisper else "AutoModelForCTC"
            model = getattr(transformers, kind).from_pretrained(self.name, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise UserError(
                f"The recogniser {self.name} cannot be loaded ({str(error).splitlines()[0]}). "
                "Check the network, or give --recogniser a model's folder, or none."
            ) from error
        self._model = model.to(device).eval()
        self._options = {}
        if self._whisper and getattr(model.generation_config, "is_multilingual", False):
            if f"<|{code}|>" not in model.generation_config.lang_to_id:
                raise UserError(
                    f"{self.name} does not know the language {language!r}. "
                    "Give --language one of its codes, or --recogniser another model, or none."
                )
            self._options = {"language": code, "task": "transcribe"}

    @torch.no_grad()
    def __call__(self, wave: Signal, sample_rate: int) -> str:
        rate = self._processor.feature_extractor.sampling_rate
        wave = soxr.resample(wave, sample_rate, rate)
        wave = np.pad(wave, (0, max(0, rate // 10 - len(wave))))  # the convolutions' least input
        long = self._whisper and len(wave) > WHISPER_SECONDS * rate
        whole = {"truncation": False, "padding": "longest"} if long else {}
        inputs = self._processor(audio=wave, sampling_rate=rate, return_tensors="pt", **whole)
        inputs = inputs.to(self._model.device)
        if not self._whisper:
            return self._processor.decode(self._model(**inputs).logits[0].argmax(-1))
        tokens = self._model.generate(**inputs, **self._options, return_timestamps=long)
        return self._processor.decode(tokens[0], skip_special_tokens=True).strip()


def error_rates(
    *, texts: Sequence[str], heard: Sequence[str], language: str = "en"
) -> dict[str, float]:
    """Edits over the length of the texts that have words, without case or punctuation."""
    jiwer = from_extra("jiwer", "eval")
    pairs = [
        normalized_pair(text=text, heard=said, language=language)
        for text, said in zip(texts, heard, strict=True)
    ]
    if language in UNSPACED:  # a number's words would otherwise bring spaces of their own
        pairs = [(text.replace(" ", ""), said.replace(" ", "")) for text, said in pairs]
    sides = [list(side) for side in zip(*(pair for pair in pairs if pair[0]), strict=True)]
    if not sides:
        return {}
    return {"character_error": float(jiwer.cer(*sides)), "word_error": float(jiwer.wer(*sides))}

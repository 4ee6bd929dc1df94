"""Validation: losses on whole clips, and metrics of speech from text. The noise never changes."""

import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sifivits.audio.io import Wave
from sifivits.batch import Batch
from sifivits.commons import Noise, evaluating
from sifivits.config.schema import DEFAULT_NOISE_SCALE, Config
from sifivits.data_utils.collate import collate
from sifivits.data_utils.dataset import ClipDataset
from sifivits.data_utils.filelists.rows import Row
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.evaluation.items import EvalItem, reconstruct, speak_at_shifts
from sifivits.inference.backends.base import SynthesisOptions
from sifivits.inference.backends.torch import TorchBackend
from sifivits.inference.synthesis import synthesize
from sifivits.losses import nonzero_losses
from sifivits.metrics import pitch
from sifivits.metrics.asr import AsrModel
from sifivits.metrics.distortion import mcd_dtw, mel_cepstral_distortion
from sifivits.metrics.error_rates import error_rates
from sifivits.metrics.mos import DistillMos
from sifivits.metrics.periodicity import Periodicity, periodicity, periodicity_metrics
from sifivits.models.synthesizer import ForwardOutput
from sifivits.models.text_to_latent import Alignment
from sifivits.text.frontends.base import is_pause, normalize_whitespace
from sifivits.text.segments import plain_segments
from sifivits.text.tokenizer import TokenizedSentence
from sifivits.training.setup import RunSetup
from sifivits.training.state import State
from sifivits.utils.errors import BrokenVoiceError, UserError
from sifivits.utils.extras import installed_version, packages_of
from sifivits.utils.seeds import derive_seed
from sifivits.utils.terminal import printable

log = logging.getLogger(__name__)

MEASURED_CLIPS = 8  # few, because the GPUs wait while the CPU computes these metrics
TESTED_SPEAKERS = 4
SPEAKER_CURVES = {"mel", "kl", "duration", "pitch", "latent_sampler", "length_ratio"}
MAX_LENGTH_RATIO = 4  # predicted speech that is this much longer than its recording is not made
# On one core, for eight clips. These are used only until the first scoring has been timed.
ENGLISH_SECONDS, WHISPER_SECONDS = 30.0, 120.0

StopCheck = Callable[[], bool]  # the default, `bool`, never says to stop


@dataclass(frozen=True)
class ValidationSample:
    """One clip to look at and listen to."""

    row: Row
    waves: dict[str, Wave]  # [samples] of the recording, its reconstruction, and speech from text
    symbols: list[str] = field(default_factory=list)  # one for each id; none without a text
    durations: dict[str, Wave] = field(default_factory=dict)  # [ids]: from MAS, and predicted
    f0: dict[str, Wave] = field(default_factory=dict)  # [frames]: real, and predicted along MAS

    @property
    def title(self) -> str:
        clip = PureWindowsPath(self.row.path).stem  # this splits at both kinds of slash
        return printable(f"{self.row.speaker}, {clip}: {normalize_whitespace(self.row.text)}")


class SpokenText(NamedTuple):
    text: str
    wave: Wave


class SpeechScorer:
    """CER and predicted MOS, within a share of the run's time.

    The models run on the CPU and are loaded each time, so that they take no training memory.
    """

    def __init__(
        self,
        config: Config,
        clock: Callable[[], float] = time.monotonic,
        spare_seconds: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`spare_seconds` limits one scoring, so that a run keeps its budget."""
        self.config, self.clock, self.started, self.spent = config, clock, clock(), 0.0
        self.is_available = all(map(installed_version, packages_of("eval")))
        is_english = config.data.language.lower().startswith("en")
        self.cost = ENGLISH_SECONDS if is_english else WHISPER_SECONDS
        self.spare_seconds = spare_seconds

    def __call__(self, spoken: Sequence[SpokenText], should_stop: StopCheck) -> dict[str, float]:
        """Return nothing if scoring would take the run over `train.scoring_share`."""
        now = self.clock()
        allowed = self.config.train.scoring_share * (now - self.started) - self.spent
        if not (self.is_available and spoken) or self.cost > min(allowed, self.spare_seconds()):
            return {}
        try:
            scores = self._score(spoken, should_stop)
        except UserError as error:
            log.warning("Validation continues without CER and MOS. %s", error)
            self.is_available, scores = False, {}
        self.cost = self.clock() - now
        self.spent += self.cost
        return scores

    def _score(self, spoken: Sequence[SpokenText], should_stop: StopCheck) -> dict[str, float]:
        data, rate, mos = self.config.data, self.config.audio.sample_rate, DistillMos()
        scores = {"val/mos": fmean(mos(wave, rate) for _, wave in spoken)}
        if data.frontend == "phonemes":
            return scores
        asr = AsrModel(data.language)
        hypotheses = [asr(wave, rate) for _, wave in spoken if not should_stop()]
        texts = [text for text, _ in spoken[: len(hypotheses)]]
        rates = error_rates(texts=texts, hypotheses=hypotheses, language=asr.language)
        return scores | ({"val/character_error": rates["character_error"]} if rates else {})


def validate(
    state: State, setup: RunSetup, should_stop: StopCheck = bool
) -> tuple[dict[str, float], list[ValidationSample]]:
    """Return the mean losses over the clips of all ranks, and the main rank's samples.

    Both are empty if a rank was told to stop.
    """
    config, dist, clips = state.config, state.dist, setup.val
    # The main rank takes the clips that are shown, and all ranks share the others.
    shown = min(config.train.eval_samples, len(clips))
    order = _speakers_in_turn(clips)
    own = order[shown + dist.rank :: dist.size]
    results, samples = [], []
    with evaluating(state.synthesizer.network) as synthesizer:
        for index in [*order[:shown], *own] if dist.is_main else own:
            if should_stop():
                break
            seed = derive_seed(config.train.seed, "validation", index)
            batch = collate([clips[index]], config, seed=seed, whole=True).to(dist.device)
            output = synthesizer(batch, Noise.seeded(seed, dist.device))
            results.append((index, _losses(batch, output, config)))
            if index in order[:shown]:
                samples.append(_sample(_backend(state, setup), clips, index, batch, output))
    results = [result for of_rank in dist.gather(results) for result in of_rank]
    if len(results) < len(clips):
        return {}, []
    by_speaker, speakers = defaultdict(list), clips.speakers()
    for index, losses in results:
        by_speaker[setup.voice.speakers[speakers[index]]].append(losses)
    means = {f"val/{name}": mean for name, mean in _means([x for _, x in sorted(results)]).items()}
    for speaker, own_results in by_speaker.items() if len(setup.voice.speakers) > 1 else ():
        of_speaker = _means(own_results)
        means |= {
            f"val_{name}/{speaker}": of_speaker[name]
            for name in sorted(SPEAKER_CURVES & of_speaker.keys())
        }
    return means, samples


def synthesis_metrics(
    state: State, setup: RunSetup, should_stop: StopCheck = bool, scorer: SpeechScorer | None = None
) -> dict[str, float]:
    """The cheap metrics of `sifivits eval`, on a few clips from each speaker in turn."""
    items = [_eval_item(setup.val, i) for i in _speakers_in_turn(setup.val)[:MEASURED_CLIPS]]
    backend, audio, seed = _backend(state, setup), setup.config.audio, setup.config.train.seed
    distortions: dict[str, list[float]] = defaultdict(list)
    periodicities: dict[str, list[Periodicity]] = defaultdict(list)
    recorded, spoken, texts = [], [], []
    with evaluating(backend.synthesizer):
        for item in items:
            if should_stop():
                return {}
            assert item.recording is not None  # every validation clip has one
            real, f0, _ = item.recording
            if (fake := reconstruct(backend, item)) is not None:
                mcd = mel_cepstral_distortion(real=real, fake=fake, f0=f0, audio=audio)
                distortions["val/mcd"].append(mcd)
                periodicities["reconstruction"].append(periodicity(fake, f0, audio))
            periodicities["recording"].append(periodicity(real, f0, audio))
            if not item.sentences:
                continue
            recorded.append(pitch.check_pitch(real, f0, audio, pitch.track_by_yin))
            speech = speak_at_shifts(backend, item, seed, pitch.SHIFTS)
            pairs = {shift: (speech[shift].audio, speech[shift].f0) for shift in speech}
            distortions["val/text_mcd"].append(mcd_dtw(real=(real, f0), fake=pairs[0], audio=audio))
            texts.append(SpokenText(item.row.text, speech[0].audio))
            periodicities["from_text"].append(periodicity(*pairs[0], audio))
            spoken.append(pitch.check_shifts(pairs, audio, pitch.track_by_yin))

    metrics = {name: fmean(values) for name, values in distortions.items()}
    for source, clips in periodicities.items():
        metrics |= {f"{name}/{source}": x for name, x in periodicity_metrics(clips).items()}
    if not spoken:
        return metrics
    for shift in pitch.SHIFTS:
        at_shift = pitch.pitch_metrics([checks[shift] for checks in spoken])
        metrics |= {f"{name}/{shift:+d}": value for name, value in at_shift.items()}
    speakers = [item.row.speaker for item in items if item.sentences]
    own_spread, real_spread = (
        pitch.pitch_spread(zip(speakers, (check.measured_f0 for check in checks), strict=True))
        for checks in ([shifts[0] for shifts in spoken], recorded)
    )
    if own_spread is not None and real_spread:
        metrics["val/pitch_spread_ratio"] = own_spread / real_spread
    return metrics | (scorer(texts, should_stop) if scorer else {})


def speak_test_sentences(
    state: State, setup: RunSetup, should_stop: StopCheck = bool
) -> dict[str, Wave]:
    """Return the audio of `train.test_sentences`, named by the sentence and the speaker."""
    backend, waves = _backend(state, setup), {}
    with evaluating(backend.synthesizer):
        for index, sentences in enumerate(setup.test_sentences):
            seed = derive_seed(setup.config.train.seed, "test sentence", index)
            for speaker in range(min(len(setup.voice.speakers), TESTED_SPEAKERS)):
                if should_stop():
                    return {}
                options = SynthesisOptions(speaker, noise=DEFAULT_NOISE_SCALE, seed=seed)
                speech = synthesize(backend, sentences, options)
                waves[f"test_{index}_speaker_{speaker}"] = speech.audio
    return waves


def _speakers_in_turn(clips: ClipDataset) -> list[int]:
    """Every speaker's first clip, then every speaker's second, and so on."""
    counters: dict[int, Iterator[int]] = defaultdict(itertools.count)
    turns = [next(counters[speaker]) for speaker in clips.speakers().tolist()]
    return sorted(range(len(turns)), key=turns.__getitem__)


def _means(results: list[dict[str, tuple[float, int]]]) -> dict[str, float]:
    columns = {name: np.array([result[name] for result in results]).T for name in results[0]}
    return {name: float(np.average(x, weights=counts)) for name, (x, counts) in columns.items()}


def _backend(state: State, setup: RunSetup) -> TorchBackend:
    return TorchBackend(setup.folder, setup.voice, state.synthesizer.network)


def _eval_item(clips: ClipDataset, index: int) -> EvalItem:
    """Reuse the clip's tokens, so that no G2P or BERT runs. Pauses alone are not spoken."""
    clip, tokens, sentences = clips.clips[index], clips[index].tokens, []
    if tokens is not None and not all(map(is_pause, clip.symbols)):
        [segment] = plain_segments([clip.sentence.text])
        sentences = [TokenizedSentence(segment, clip.sentence, [(clip.sentence.phonemes, tokens)])]
    return EvalItem(clip.row, sentences, read_recording(clip.entry), clip.audio_hash)


def _losses(batch: Batch, output: ForwardOutput, config: Config) -> dict[str, tuple[float, int]]:
    """Each value of one clip, with the number of frames or symbols that it is a mean over."""
    frames, losses = int(batch.frame_lengths), nonzero_losses(output.losses, config)
    values = {name: (float(loss), frames) for name, loss in losses.items()}
    if output.alignment is not None:
        predicted = _predicted_durations(output.alignment)
        values["length_ratio"] = float(predicted.sum()) / frames, frames
        if "duration" in losses:
            values["duration"] = float(losses["duration"]), len(predicted)
    return values


def _predicted_durations(alignment: Alignment) -> Wave:
    return alignment.predicted_log_durations[0, 0].exp().clamp(min=1).cpu().numpy()


def _sample(
    backend: TorchBackend, clips: ClipDataset, index: int, batch: Batch, output: ForwardOutput
) -> ValidationSample:
    row, alignment = clips.clips[index].row, output.alignment
    waves = {"recording": batch.audio, "reconstruction": output.audio}
    sample = ValidationSample(row, {name: x[0].cpu().numpy() for name, x in waves.items()})
    if alignment is None or batch.transcripts is None:
        return sample
    predicted = _predicted_durations(alignment)
    is_bounded = predicted.sum() <= MAX_LENGTH_RATIO * int(batch.frame_lengths)
    if is_bounded and (item := _eval_item(clips, index)).sentences:
        try:
            speech = speak_at_shifts(backend, item, backend.voice.config.train.seed, [0])
            sample.waves["from_text"] = speech[0].audio
        except BrokenVoiceError as error:
            log.warning("%s has no sample from text: %s", row, error)
    f0 = {"real": batch.pitch.f0, "predicted": alignment.predicted_f0}
    return replace(
        sample,
        symbols=[
            clips.symbols.symbols[i] for i in batch.transcripts.text_batch.symbols[0].tolist()
        ],
        durations={"MAS": alignment.durations[0].cpu().numpy(), "predicted": predicted},
        f0={name: x[0].cpu().numpy() for name, x in f0.items()},
    )

"""Every setting, with its type, default, role and meaning. `docs/settings.md` is made from this.

Each default is the best choice that we know. `checkpoint/migration.py` has the values that older
files need.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

BUILT_IN_CORPUS, BUILT_IN_VOICE = "builtin:syllables", "builtin:en"
PIPER_PREFIX = "piper:"
RECIPE_NAMES = ("demo", "cpu", "finetune", "22khz", "44khz")
G2P_FRONTENDS = ("espeak", "japanese", "mandarin")
MAX_NUMBER = 2**64  # any seed fits, and float32 holds it
DEFAULT_NOISE_SCALE = 0.667  # below 1, because the tails of the prior give rough speech


class Role(Flag):
    """What a key is used for. A field without a role of its own has the role of its section."""

    FIXED = auto()  # A run cannot change it, because the stored weights or moments depend on it.
    VOICE = auto()  # It is part of the voice, so exports keep it.
    INHERITED = auto()  # `finetune.inherit` takes it from the base.
    SIGNAL = auto()  # It changes what the networks' inputs mean, so a base's weights must adapt.
    LATENT = auto()  # It must equal an imported base's value, or its latent does not fit.
    FRONTEND = auto()  # It says how text becomes symbols.
    CACHE = auto()  # It changes the audio or the F0 in the cache.
    AUTO = auto()  # `null` or `auto` leaves the choice to sifivits. A run keeps what was chosen.
    PATH = auto()  # It is a path, so it is made absolute.
    INPUT = auto()  # It is a path that is read, so it is also looked for beside the config.


TUNABLE = Role.VOICE | Role.INHERITED
ARCHITECTURE = TUNABLE | Role.FIXED
FEATURES = ARCHITECTURE | Role.SIGNAL
FRONTEND = TUNABLE | Role.SIGNAL | Role.FRONTEND
EMBEDDING = Role.FIXED | Role.VOICE | Role.AUTO  # a new corpus may need more than its base has
ANALYSIS = Role.VOICE | Role.CACHE
INPUT_PATH = Role.PATH | Role.INPUT


@dataclass(frozen=True)
class Needs:
    """The condition under which a key has an effect. Without it, the key must keep its default.

    On a section, it applies to every key there, except to the `switch` that it tests.
    """

    condition: str  # in words, for the error
    holds: Callable[["Config"], object]
    switch: str | None = None


def needs_on(key: str, words: str = "is set") -> Needs:
    return Needs(f"{key} {words}", operator.attrgetter(key), key)


def needs_value(key: str, value: str) -> Needs:
    return Needs(f"{key} is {value}", lambda config: operator.attrgetter(key)(config) == value)


# A checkpoint stores no paths, so there neither key is set.
TEXT = Needs("data.train is set", lambda config: config.data.train or not config.data.audio_only)
BERT = needs_on("data.context_model")
BASE = needs_on("finetune.base")
MEL_LOSS = needs_on("loss.mel", "is above 0")
COSINE = needs_value("schedule.name", "cosine")
FLOW_MATCHING = needs_value("model.prior", "flow_matching")
NO_VAL_CORPUS = Needs("data.val is unset", lambda config: not config.data.val)
PULSES = Needs("pulses are among the signal types", lambda config: "pulses" in config.signal_types)
SINE = Needs(
    "a sine is among the signal types",
    lambda config: {"sine", "sines", "pulses"} & set(config.signal_types),
)
PITCH_IN_PRIOR = Needs(
    "the prior is conditioned on pitch",
    lambda config: config.model.flow.pitch_conditioning or config.model.prior == "flow_matching",
)
WIDENING = Needs(
    "it is at least discriminator.spectral.channels",
    lambda config: (mrd := config.discriminator.spectral).channels <= (mrd.max_channels or 0),
)


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("should be odd, so that the convolution keeps the length")
    return size


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise ValueError("should name a text encoding, such as cp1252 or shift_jis") from error
    return name


Item = TypeVar("Item")
NonEmpty = Annotated[tuple[Item, ...], Field(min_length=1, max_length=128)]
Width = Annotated[int, Field(gt=0, le=8192)]
Count = Annotated[int, Field(gt=0, le=128)]
Size = Annotated[int, Field(gt=0, le=4096)]
Kernel = Annotated[Size, AfterValidator(_odd)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
FftSize = Annotated[int, Field(ge=32, le=32768, multiple_of=8)]
Text = Annotated[str, Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Dropout = Annotated[Fraction, TUNABLE]
SignalType = Literal["sine", "sines", "pulses", "noise", "uv"]
F0Tracker = Literal["dio", "dio_full", "harvest", "swiftf0"]
FrontendName = Literal["chars", "phonemes", "espeak", "japanese", "mandarin", "auto"]
PhonemeStyle = Literal["auto", "spaced", "slashed", "ipa", "toned"]
CharStyle = Literal["nfkc", "lower", "cased", "romanized"]
FittedKey = Literal[
    "schedule.steps",
    "schedule.warmup_steps",
    "schedule.waveform_adversarial_start",
    "schedule.duration_adversarial_start",
    "alignment.guide_steps",
    "train.average_decay",
    "train.log_interval",
    "train.save_interval",
    "train.eval_interval",
]
BestMetric = Literal["text_mcd", "mel", "mcd", "kl", "duration", "pitch"]
Cutoff = Annotated[float, Field(ge=100, le=2000)]
Loudness = Annotated[float, Field(ge=-50, le=-10)]
F0LimitMode = Literal["adaptive", "per_speaker", "fixed"]
PosteriorInputKind = Literal["envelope", "mel", "linear", "magnitude"]
F0Kind = Literal["raw", "continuous"]
ListFormat = Literal[
    "auto",
    "vits",
    "ljspeech",
    "piper",
    "bert-vits2",
    "styletts2",
    "header",
    "jsonl",
    "jsut",
    "ita",
    "festvox",
    "kaldi",
    "folder",
]
Part = Literal[
    "speakers",
    "text_encoder",
    "posterior_encoder",
    "flow",
    "duration_predictor",
    "pitch_predictor",
    "vocoder",
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _check_raw_value(cls, value: Any, info: ValidationInfo) -> Any:
        """These checks apply to every key, and to the items of its lists."""
        annotation, items = cls.model_fields[str(info.field_name)].annotation, [value]
        for item in items:
            if isinstance(item, list | tuple):
                items += item
            elif isinstance(item, bool) and bool not in (annotation, *get_args(annotation)):
                raise ValueError("is not a switch, so it cannot be true or false")
            elif isinstance(item, int | float) and MAX_NUMBER < abs(item) < float("inf"):
                raise ValueError(f"should be at most {MAX_NUMBER:.0e}")
            elif isinstance(item, str) and re.search("[\0\ud800-\udc7f]", item):
                raise ValueError("should not have a NUL character or half of a surrogate pair")
        return value


class RunConfig(Section):
    root: Annotated[Text, Role.PATH] = "logs"
    """The folder that holds each run's own folder."""
    wandb_project: Text | None = None
    """If this is set, the logs also go to this project in Weights & Biases."""


class CorpusSource(Section):
    """One of several corpora, with the settings in which it differs from the others."""

    path: Text
    format: ListFormat | None = None
    speaker: Text | None = None  # the speaker of every row
    language: Text | None = None  # for the rows that name no language
    style: Text | None = None  # for the rows that name no style


CorpusSources = Text | NonEmpty[Text | CorpusSource]


class DataConfig(Section):
    train: Annotated[CorpusSources | None, INPUT_PATH] = None
    """The training corpus: a filelist, a folder, `builtin:syllables`, or several in `[ ]`."""
    val: Annotated[CorpusSources | None, INPUT_PATH] = None
    """The validation corpus, in the same forms. By default, some training clips are held out."""
    audio_only: Annotated[CorpusSources | None, INPUT_PATH] = None
    """[Recordings without transcripts](data.md#audio-without-transcripts), of any length: a
    folder, or several in `[ ]`. Without `data.train`, they train only a vocoder."""
    audio_dir: Annotated[Text | None, INPUT_PATH] = None
    """A folder in which the clips are searched by their names, at any depth."""
    exclude: Annotated[Text | None, INPUT_PATH] = None
    """A file of [clips to leave out](data.md#find-bad-clips), such as `check` writes."""
    val_clips: Annotated[PositiveInt, NO_VAL_CORPUS] = 32
    """The largest number of clips to hold out. The split takes 5% of the clips, and at least
    one. Each speaker with ten clips gets one, even beyond this number."""
    split_seed: NonNegativeInt = 1234
    """The seed that chooses the held-out clips. A run keeps its split, and a fine-tune inherits
    it."""
    format: ListFormat = "auto"
    """The [format of the filelists](data.md#filelist-formats). `auto` detects it for each list."""
    frontend: Annotated[FrontendName, FRONTEND | Role.FIXED | Role.AUTO] = "auto"
    """The text front end (G2P): `espeak`, `japanese`, `mandarin`, `phonemes` or `chars`. `auto`
    chooses the best one for the transcripts."""
    language: Annotated[Text, FRONTEND | Role.AUTO] = "auto"
    """The voice's main language. `auto` takes it from the filelist's language column, or else
    detects it from the transcripts."""
    phoneme_style: Annotated[
        PhonemeStyle, FRONTEND | Role.FIXED | Role.AUTO, needs_value("data.frontend", "phonemes")
    ] = "auto"
    """How transcripts are written for the `phonemes` front end: `spaced` symbols, `slashed`
    ones such as `sh/iy`, `toned` ones such as `a:2`, or `ipa` words. `auto` detects it."""
    char_style: Annotated[
        CharStyle, FRONTEND | Role.FIXED, needs_value("data.frontend", "chars")
    ] = "nfkc"
    """How the `chars` front end writes a text: `nfkc` is lower case in that Unicode form, `lower`
    is only lower case, `cased` changes nothing, and `romanized` is uroman's Latin spelling."""
    normalize: Annotated[bool | Literal["speaking"], Role.VOICE] = True
    """Whether numbers, signs and abbreviations are [read as words](text.md#normalisation).
    `speaking` does so only when the voice speaks, and leaves the transcripts as they are."""
    style_folders: Annotated[bool, TEXT] = False
    """Whether the folder that holds a clip names its [style](prosody.md#styles)."""
    dictionary: Annotated[Text | None, INPUT_PATH, TEXT] = None
    """A pronunciation dictionary of `word|phonemes` lines. By default, a run keeps its own
    dictionary or its base's."""
    context_model: Annotated[Text | None, FRONTEND, TEXT] = None
    """A BERT-like text encoder, by its Hugging Face name or folder. The voice then also reads
    that model's features of the text."""
    context_layer: Annotated[int, FRONTEND | Role.FIXED, TEXT, BERT] = -3
    """The layer of that model to read. 0 is the embeddings, and -1 is the last layer."""
    context_revision: Annotated[Text | None, FRONTEND | Role.FIXED | Role.AUTO, TEXT, BERT] = None
    """The commit of that model. By default, a new run takes the newest commit and keeps it."""
    encoding: Encoding | None = None
    """The text encoding of filelists and transcripts, such as `cp1252`. By default, it is
    detected for each file."""
    cache_dir: Annotated[Text | None, Role.PATH] = None
    """The folder that caches audio, F0 and BERT features. The default is the user's cache
    folder."""
    min_seconds: Annotated[NonNegativeFloat, Role.VOICE] = 0.05
    """Shorter clips are skipped and reported."""
    max_seconds: Annotated[PositiveFloat, Role.VOICE] = 30.0
    """Longer clips are skipped and reported."""
    max_skipped: Annotated[float, Field(ge=0, le=1)] = 0.3
    """Training does not start if more than this fraction of a corpus's rows is skipped."""
    clean: Annotated[bool, ANALYSIS] = True
    """Whether the corpus is [cleaned](data.md#cleaning): DC offsets are removed, takes without
    speech and rows that conflict are skipped, and silence is found against the noise floor."""
    trim_silence: Annotated[bool, ANALYSIS] = True
    """Whether silence at both ends of a clip is cut down to 0.2 s, or to 0.1 s without `clean`."""
    loudness: Annotated[Loudness | None, ANALYSIS] = -23.0
    """Every clip is normalised to this loudness in LUFS. `null` keeps the recorded levels."""
    f0_tracker: Annotated[F0Tracker, ANALYSIS | Role.AUTO] = "swiftf0"
    """The F0 tracker: `swiftf0`, `dio`, `dio_full` or `harvest`."""
    f0_repair: Annotated[bool, ANALYSIS] = True
    """Whether the tracker's short octave errors are corrected."""
    f0_refine: Annotated[bool, ANALYSIS] = True
    """Whether F0 is refined to the instantaneous frequency of the low harmonics, so that the
    excitation stays in tune with the recording."""
    f0_limits: Annotated[F0LimitMode, Role.VOICE | Role.AUTO] = "adaptive"
    """`adaptive` sets the lowest F0 for each speaker, down to 47 Hz for a bass. `per_speaker`
    narrows both `audio.f0_min` and `audio.f0_max`. `fixed` keeps them, and is the default if you
    set either."""


class AudioConfig(Section):
    sample_rate: Annotated[int, Field(ge=4000, le=192_000), FEATURES | Role.CACHE | Role.LATENT] = (
        22050
    )
    """Recordings are resampled to this rate, in Hz."""
    hop_length: Annotated[
        int, Field(gt=0, le=8192, multiple_of=2), FEATURES | Role.CACHE | Role.LATENT
    ] = 256
    """The number of samples in a frame."""
    fft_size: FftSize = 1024
    """FFT size of the spectrogram."""
    win_length: PositiveInt | None = None
    """The length of the spectrogram's Hann window. The default is the FFT size."""
    mel_bands: Size = 80
    """Number of mel bands."""
    mel_fmin: NonNegativeFloat = 0.0
    """Lower edge of the mel bands, in Hz."""
    mel_fmax: PositiveFloat | None = None
    """Upper edge of the mel bands. The default is half the sample rate."""
    f0_min: Annotated[float, Field(ge=20), FEATURES | Role.CACHE] = 65.0
    """Lowest F0 that is tracked, in Hz."""
    f0_max: Annotated[PositiveFloat, FEATURES | Role.CACHE] = 800.0
    """Highest F0 that is tracked, in Hz."""

    @property
    def envelope_fft_size(self) -> int:
        """The FFT size of the residual loss, whose window spans three of the longest periods."""
        return max(self.fft_size, 2 ** (int(3 * self.sample_rate / self.f0_min) + 2).bit_length())


class TextEncoderConfig(Section):
    channels: Width = 192
    """Width."""
    feed_forward_channels: Width = 768
    """Inner width of the feed-forward blocks."""
    layers: Count = 6
    """The number of transformer blocks. The speaker embedding enters at the third block, or at
    the last if there are fewer."""
    heads: Count = 2
    """Attention heads."""
    window: Count = 4
    """The window of the relative-position attention, in symbols on each side."""
    kernel_size: Kernel = 3
    """Kernel of the feed-forward blocks."""
    reads: Literal["all", "no_ends", "symbols"] = "all"
    """The ids that it reads. Imported VITS voices have `no_ends`, without the start and end marks,
    or `symbols`, also without the blanks."""
    dropout: Dropout = 0.1
    """Dropout rate."""


class PosteriorConfig(Section):
    input: PosteriorInputKind = "envelope"
    """What the posterior encoder reads. The spectral `envelope` has no harmonics, so the latent
    [holds no pitch](model.md#pitch-control). A log `mel` or `linear` spectrogram has them.
    `magnitude` is the linear spectrogram without the log, as imported VITS voices read it."""
    channels: Width = 192
    """WaveNet width."""
    layers: Count = 16
    """WaveNet layers."""
    kernel_size: Kernel = 5
    """WaveNet kernel."""


class FlowConfig(Section):
    couplings: Count = 4
    """The number of coupling layers. They shift their input, and do not scale it."""
    channels: Width = 192
    """Width of each coupling."""
    layers: Count = 4
    """WaveNet layers in each coupling."""
    kernel_size: Kernel = 5
    """WaveNet kernel."""
    heads: Count = 2
    """Attention heads of each coupling's transformer block."""
    pitch_conditioning: bool = True
    """Whether the flow sees F0 and voicing, so that the latent can agree with the excitation."""
    follows_shift: Annotated[bool, TUNABLE, PITCH_IN_PRIOR] = False
    """Whether the prior also sees a pitch shift at inference. Otherwise only the vocoder sees
    it."""


class PredictorConfig(Section):
    channels: Width = 256
    """Width."""
    layers: Count = 3
    """Convolution layers."""
    kernel_size: Kernel = 3
    """Kernel."""
    dropout: Dropout = 0.1
    """Dropout rate."""


class LatentSamplerConfig(Section):
    channels: Width = 256
    """Width."""
    encoder_layers: Count = 3
    """ConvNeXt blocks that read the text, the timing and the pitch. They run once."""
    layers: Count = 6
    """ConvNeXt blocks that denoise the latent. They run once for each solver step."""
    dropout: Dropout = 0.1
    """Dropout rate of the blocks that read the text."""
    steps: Annotated[int, Field(ge=1, le=64), TUNABLE] = 6
    """The number of Euler solver steps at inference."""


class ModelConfig(Section):
    architecture: Literal["sifivits", "sifi_vits2"] = "sifivits"
    """`sifi_vits2` selects the [published model](model.md#the-published-architecture), without
    our additions."""
    latent_channels: Annotated[
        int, Field(gt=0, le=8192, multiple_of=2), ARCHITECTURE | Role.LATENT
    ] = 64
    """Width of the latent between the encoders and the vocoder."""
    speaker_channels: Width = 256
    """Width of the speaker embedding."""
    tones: Annotated[bool | None, EMBEDDING, TEXT] = None
    """Whether the model has a tone embedding. By default, it has one if the corpus has tones."""
    languages: Annotated[tuple[Text, ...] | None, EMBEDDING, TEXT] = None
    """The languages of the language embedding. The default is the languages that the filelist
    names. `[]` ignores the filelist's language column."""
    styles: Annotated[tuple[Text, ...] | None, EMBEDDING, TEXT] = None
    """The styles of the style embedding, with the default style first. By default, they are the
    styles that the corpus names. `[]` ignores the corpus's styles."""
    context_channels: Annotated[NonNegativeInt | None, EMBEDDING] = None
    """Width of the BERT features. The default is the width of `data.context_model`."""
    text_encoder: TextEncoderConfig = TextEncoderConfig()
    posterior: PosteriorConfig = PosteriorConfig()
    flow: FlowConfig = FlowConfig()
    duration_predictor: PredictorConfig = PredictorConfig()
    pitch_predictor: PredictorConfig = PredictorConfig()
    prior: Literal["flow_matching", "gaussian"] = "flow_matching"
    """The prior that draws the latent at inference: a `flow_matching` sampler, or the `gaussian`
    of VITS2."""
    latent_sampler: Annotated[LatentSamplerConfig, FLOW_MATCHING] = LatentSamplerConfig()
    pitch_contour: Literal["spline", "frames"] = "spline"
    """F0 is predicted as a smooth cubic `spline`, or as separate `frames`, which jitter."""
    intonation: Literal["regressed", "sampled"] = "sampled"
    """`regressed` gives the most likely F0 contour, which is rather flat. `sampled` adds a
    random deviation that is learnt from the corpus."""
    intonation_solver: Annotated[
        Literal["midpoint", "euler"], TUNABLE, needs_value("model.intonation", "sampled")
    ] = "midpoint"
    """The ODE solver that draws a `sampled` intonation. `euler` gives a flatter contour."""
    temperature: Annotated[NonNegativeFloat, TUNABLE] = 1.0
    """The sampling temperature of the latent at inference. With little data, a lower value gives
    clearer speech."""
    pitch_smoothing: Annotated[float, Field(ge=0, le=1), TUNABLE] = 0.0
    """The length in seconds of a Hann window that smooths F0 at inference. Smoothing keeps a
    very low pitch periodic."""


class AlignmentConfig(Section):
    noise: NonNegativeFloat = 0.01
    """The noise of monotonic alignment search (MAS) at the first step, relative to the standard
    deviation of its scores. It falls by 0.01 in 5,000 steps, until it is zero."""
    guide_steps: NonNegativeInt = 0
    """The number of steps over which a diagonal alignment prior fades out. The prior helps MAS
    to find a good first alignment."""


class ExcitationConfig(Section):
    signal_types: NonEmpty[SignalType] = ("pulses", "noise")
    """The excitation channels: `sine`, `sines` (five harmonics), `pulses` (all harmonics),
    `noise`, and `uv` (the voicing flag)."""
    sine_f0: Annotated[F0Kind, SINE] = "continuous"
    """The F0 of sines and pulses. `raw` is silent in unvoiced frames, and `continuous` is
    interpolated across them."""
    interpolate_f0: Annotated[bool, SINE] = True
    """Whether F0 is interpolated for each sample. Otherwise it is constant within a frame."""
    restart_phase: Annotated[bool, SINE, needs_value("excitation.sine_f0", "raw")] = False
    """Whether the phase restarts at each voiced onset, so that a pulse comes at once."""
    sine_amplitude: Annotated[PositiveFloat, SINE] = 1.0
    """Amplitude of the sines. Pulses have the same power as one sine."""
    voiced_noise: Annotated[NonNegativeFloat, SINE] = 0.0
    """The amplitude of the noise that is added to the sines."""
    unvoiced_noise: Annotated[NonNegativeFloat, SINE] = 0.33
    """The amplitude of the noise that replaces the sines in unvoiced frames of `raw` F0, and in
    clips without F0."""
    unvoiced_cutoff: Annotated[
        Cutoff | None, TUNABLE, PULSES, needs_value("excitation.sine_f0", "continuous")
    ] = 1000.0
    """In unvoiced frames, noise replaces the pulses above about this frequency, in Hz. `null`
    keeps the pulses, which buzz in fricatives."""
    dilation_f0: F0Kind = "continuous"
    """The F0 that sets the pitch-dependent dilations: `raw` or `continuous`."""
    dilation_rate: Literal["full", "stage"] = "full"
    """Whether a pitch period is counted in samples at the `full` rate, or at the rate of each
    `stage`."""
    dense_factors: NonEmpty[Annotated[float, Field(ge=0.01)]] = (1.0, 4.0, 8.0)
    """Taps per pitch period, one for each vocoder stage."""


class EnvelopeConfig(Section):
    knots: Annotated[int, Field(ge=0, le=1024)] = 64
    """The number of mel-spaced gains in each spectral envelope filter. The latent sets them for
    every frame. 0 turns the filters off."""
    channels: Width = 256
    """Width of the network that predicts the gains."""
    network: Literal["convnext", "plain"] = "convnext"
    """The layers of that network: `convnext` blocks, or `plain` convolutions."""
    layers: Count = 4
    """The number of those layers."""
    extra_signals: tuple[SignalType, ...] = ("pulses", "noise")
    """Excitation signals that the filters get in addition to `excitation.signal_types`."""
    subframes: Annotated[int, Field(ge=1, le=2)] = 2
    """Whether the filters are set once or twice in each frame."""


class VocoderConfig(Section):
    name: Text = "sifigan"
    """The vocoder. sifivits has `sifigan`, and
    [you can add another](../CONTRIBUTING.md#add-a-vocoder)."""
    channels: Width = 256
    """Width of the filter network. It halves at each stage."""
    source_channels: Width = 256
    """Width of the source network. It halves at each stage."""
    kernel_size: Kernel = 7
    """Kernel of the input and output convolutions."""
    upsample_scales: NonEmpty[Annotated[int, Field(ge=2)]] = (8, 8, 4)
    """The upsampling factor of each stage. Their product must be `audio.hop_length`."""
    source_dilations: NonEmpty[NonEmpty[Size]] = ((1,), (1, 2), (1, 2, 4))
    """Base dilations of the pitch-dependent layers, one list for each stage."""
    filter_kernel_sizes: NonEmpty[Kernel] = (3, 5, 7)
    """The kernel size of each branch of the multi-receptive-field (MRF) blocks."""
    filter_dilations: NonEmpty[NonEmpty[Size]] = ((1, 2), (2, 6), (3, 12))
    """Dilations, one list for each branch."""
    filter_second_convs: bool = False
    """Whether a convolution without dilation follows each dilated one, as in HiFi-GAN V1."""
    envelope: Annotated[EnvelopeConfig, needs_on("vocoder.envelope.knots", "is above 0")] = (
        EnvelopeConfig()
    )


class ShiftedTargetsConfig(Section):
    share: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The probability that a segment's target is resynthesised at another pitch, up to an octave
    away. This pitch-shift augmentation teaches pitch control."""


class SpectralDiscriminatorConfig(Section):
    fft_sizes: tuple[FftSize, ...] = (512, 1024, 2048)
    """The multi-resolution discriminator (MRD) has one sub-discriminator for each FFT size."""
    hop_lengths: tuple[PositiveInt, ...] | None = None
    """The hop of each one. The default is a quarter of its FFT size."""
    win_lengths: tuple[PositiveInt, ...] | None = None
    """The window of each one. The default is its FFT size."""
    magnitude: Literal["linear", "log", "complex"] = "complex"
    """The input: `linear` or `log` magnitudes, or the `complex` spectrum, which includes the
    phase."""
    channels: Width = 32
    """Width of the first layer."""
    max_channels: Annotated[Width | None, WIDENING] = None
    """If this is set, each later layer is twice as wide, up to this width."""
    padded: bool = True
    """Whether the convolutions are padded. UnivNet does not pad, and so it skips the lowest
    bins."""
    kernel_sizes: NonEmpty[tuple[Count, Count]] = (*[(3, 9)] * 4, (3, 3), (3, 3))
    """Each layer's kernel, as [time, frequency]."""
    strides: NonEmpty[tuple[Count, Count]] = ((1, 1), *[(1, 2)] * 3, (1, 1), (1, 1))
    """Each layer's stride, as [time, frequency]."""

    def resolutions(self) -> list[tuple[int, int, int]]:
        """FFT size, hop and window of each sub-discriminator."""
        hops = self.hop_lengths or [size // 4 for size in self.fft_sizes]
        return list(zip(self.fft_sizes, hops, self.win_lengths or self.fft_sizes, strict=True))


class PeriodDiscriminatorConfig(Section):
    periods: tuple[PositiveInt, ...] = (2, 3, 5, 7, 11)
    """The multi-period discriminator (MPD) has one sub-discriminator for each period."""
    channels: Width = 32
    """Width of the first layer. Each later one is four times as wide."""
    max_channels: Width = 1024
    """The largest width of a layer."""
    strides: NonEmpty[PositiveInt] = (3, 3, 3, 3, 1)
    """Each layer's stride."""
    kernel_sizes: tuple[Kernel, Kernel] = (5, 3)
    """Kernels of the inner layers and of the output layer."""


class DiscriminatorConfig(Section):
    spectral: Annotated[
        SpectralDiscriminatorConfig, needs_on("discriminator.spectral.fft_sizes")
    ] = SpectralDiscriminatorConfig()
    period: Annotated[PeriodDiscriminatorConfig, needs_on("discriminator.period.periods")] = (
        PeriodDiscriminatorConfig()
    )
    duration: PredictorConfig = PredictorConfig()


class LossConfig(Section):
    mel: NonNegativeFloat = 25.0
    """Weight of the L1 distance between log-mel spectrograms."""
    mel_repulsion: Annotated[float, Field(ge=0, le=1.5), MEL_LOSS] = 1.0
    """How much the mel loss rewards the difference between two takes of the vocoder, above 1 kHz.
    At 1 it is the [spectral energy distance](model.md#noise-in-the-vocoder). At 0 the vocoder runs
    only once, and it buzzes. Above 1 it makes more noise."""
    mel_root: Annotated[NonNegativeFloat, MEL_LOSS] = 4.0
    """The mel loss compares the log of each band plus this multiple of its square root, so that
    loud bands count more."""
    extra_mel_fft_sizes: Annotated[tuple[FftSize, ...], MEL_LOSS] = (256, 2048)
    """More FFT sizes for the mel loss. The loss is then the mean over all resolutions."""
    latent_mel: NonNegativeFloat = 45.0
    """Weight of an auxiliary mel loss. One convolution predicts the mel spectrogram from the
    latent of the whole clip."""
    kl: NonNegativeFloat = 0.06
    """Weight of the KL divergence between posterior and prior. With a `gaussian` prior, the
    default is 0.5."""
    latent_sampler: Annotated[NonNegativeFloat, FLOW_MATCHING] = 5.0
    """Weight of the flow-matching loss of a `flow_matching` prior."""
    adversarial: NonNegativeFloat = 1.0
    """Weight of the least-squares GAN (LSGAN) loss on the waveform."""
    feature_matching: NonNegativeFloat = 2.0
    """Weight of the feature-matching loss of the waveform discriminator."""
    residual: NonNegativeFloat = 1.0
    """Weight of the CheapTrick residual loss on the source network."""
    duration_adversarial: NonNegativeFloat = 0.1
    """Weight of the LSGAN loss on durations, beside their Poisson regression. At 1, it overpowers
    the regression loss."""
    pitch: NonNegativeFloat = 1.0
    """Weight of the L1 distance of log F0 in octaves, beside the cross-entropy of voicing."""

    # Each of these losses trains one predictor and nothing else. AdamW and Muon ignore the scale of
    # a gradient, so only the weight of the predictor's other loss matters, if it has one.
    duration: ClassVar[float] = 1.0
    voicing: ClassVar[float] = 1.0
    intonation: ClassVar[float] = 1.0


class DiscriminatorRates(Section):
    learning_rate: PositiveFloat | None = None
    """Peak learning rate of the waveform discriminator. The default is
    `optimizer.learning_rate`."""
    muon_learning_rate: PositiveFloat | None = None
    """If this is set, Muon trains that discriminator's weight matrices, at this peak rate."""


class OptimizerConfig(Section):
    learning_rate: PositiveFloat = 2e-4
    """Peak learning rate of AdamW. If you change it, the other rates that you do not set change by
    the same factor."""
    muon_learning_rate: PositiveFloat | None = 1e-3
    """The peak rate at which Muon trains the synthesizer's weight matrices. `null` turns Muon
    off."""
    gentle_parts: Annotated[tuple[Part, ...], Role.FIXED] = ()
    """Parts that AdamW trains at the lower `gentle_learning_rate`, so that they keep what a
    pretrained base has learnt."""
    gentle_learning_rate: Annotated[PositiveFloat, needs_on("optimizer.gentle_parts")] = 1e-4
    """The peak learning rate of those parts."""
    betas: tuple[Fraction, Fraction] = (0.8, 0.99)
    """Decay rates of the two moments."""
    eps: PositiveFloat = 1e-9
    """The epsilon in the optimiser's denominator."""
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled weight decay."""
    clip_norm: PositiveFloat | None = None
    """Gradient clipping: the largest norm of each network's gradient."""
    clip_value: PositiveFloat | None = None
    """Gradient clipping: the largest absolute value of each element."""
    D: DiscriminatorRates = DiscriminatorRates()

    def of(self, network: str) -> "OptimizerConfig":
        """The settings of `G`, `D` or `DUR`."""
        if network == "G":
            return self
        own = self.D.model_dump(exclude_none=True) if network == "D" else {}
        return self.model_copy(update={"muon_learning_rate": None} | own)

    @property
    def gentle_factor(self) -> float:
        return self.gentle_learning_rate / self.learning_rate

    @property
    def muon_factor(self) -> float:
        return (self.muon_learning_rate or 0) / self.learning_rate


class ScheduleConfig(Section):
    name: Literal["exponential", "cosine"] = "exponential"
    """How the learning rates fall: `exponential` or `cosine`."""
    warmup_steps: NonNegativeInt = 0
    """The number of steps over which a network's rate rises from zero, from its own first step."""
    epoch_decay: Annotated[
        float, Field(gt=0, le=1), needs_value("schedule.name", "exponential")
    ] = 0.999875
    """For `exponential`: the factor for each epoch."""
    steps: Annotated[PositiveInt | None, COSINE] = None
    """For `cosine`: the step at which the rate reaches its floor. It stays there afterwards."""
    floor: Annotated[Fraction, COSINE] = 0.05
    """For `cosine`: the lowest rate, as a fraction of the peak."""
    waveform_adversarial_start: NonNegativeInt = 0
    """The step at which the waveform discriminator starts. Before it, the vocoder has only
    reconstruction losses."""
    duration_adversarial_start: NonNegativeInt = 0
    """The step at which the duration discriminator starts. Before it, the duration predictor has
    only its regression loss."""
    fitted: tuple[FittedKey, ...] = ()
    """The keys that [follow the length of the run](configs.md#what-follows-the-length). A key that
    you set leaves this list."""


class TrainConfig(Section):
    max_steps: PositiveInt | None = None
    """Stop when the run has made this many updates."""
    max_epochs: PositiveInt | None = None
    """Stop when the run has finished this many epochs."""
    max_minutes: PositiveFloat | None = None
    """Pause when this launch has trained for this long. It does not change the schedule."""
    budget_minutes: Annotated[float, Field(gt=0, le=10**6)] | None = None
    """[Plan the run](configs.md#set-a-budget) so that it is complete after about this time, over
    all its launches. It replaces the recipe's length."""
    default_epochs: Annotated[PositiveInt | Literal["auto"] | None, needs_on("train.max_steps")] = (
        None
    )
    """The number of epochs that sets the [default length](configs.md#the-default-length) of a new
    run. With `auto`, a fine-tune [scales its steps](finetuning.md#the-number-of-steps) to the
    amount of speech. Setting the steps, the epochs or a budget yourself turns this off."""
    batch_size: Size = 32
    """The number of clips in a batch, for each process."""
    accumulation: Size = 1
    """Gradient accumulation: the number of batches in each step. The update equals that of one
    batch which is this many times as large."""
    min_speaker_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The clips of a speaker who has few are repeated in each epoch, up to 20 times, until they
    number this fraction of the mean over all speakers. 0 turns this off."""
    max_batch_frames: PositiveInt | None = None
    """The largest number of padded frames in a batch, so that long clips get smaller batches.
    The default is 1,000 times `batch_size`."""
    segment_frames: Size = 32
    """The number of frames of each clip that the vocoder and its discriminator see in a step."""
    device: Literal["auto", "cpu", "any"] = "auto"
    """`auto` uses the machine's GPUs, and stops if it has one that cannot be used. `any` then
    trains on the CPU instead, and `cpu` always does."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`fp32`, or mixed precision in `bf16` or `fp16`. `auto` is bf16 on a GPU that supports it,
    and fp16 on a T4 or a V100. It is also bf16 on a CPU that has AVX-512 BF16. Otherwise it is
    fp32. In mixed precision, a GPU uses TF32 for the float32 products that remain."""
    compile: bool | None = None
    """By default, a GPU runs the step in [CUDA graphs](gpu.md#cuda-graphs), without compiling.
    `true` adds `torch.compile`, which takes minutes. `false` runs the plain step."""
    deterministic: bool = False
    """Whether to use only deterministic kernels. On a GPU, they are slower."""
    average_decay: Annotated[float, Field(gt=0, lt=1)] | None = 0.999
    """The decay of the exponential moving average (EMA) of the synthesizer's weights. The voice
    speaks with the EMA. `null` turns it off."""
    processes: Literal["auto"] | Size = "auto"
    """The number of training processes (DDP). `auto` is one for each GPU, or one on a CPU."""
    num_workers: Literal["auto"] | Annotated[int, Field(ge=0, le=256)] = "auto"
    """The number of data loader workers for each process. With 0, the process loads its own
    batches. `auto` is 0 on a CPU. On a GPU, it is the free cores, up to 8."""
    seed: NonNegativeInt = 1234
    """Seed of the weights, the order of clips and every step's noise."""
    log_interval: PositiveInt = 100
    """Steps between logged metrics."""
    eval_interval: PositiveInt = 2000
    """Steps between validations."""
    eval_samples: NonNegativeInt = 3
    """The number of validation clips that get plots and audio."""
    scoring_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """With the `eval` extra, validation also logs CER and predicted MOS, as long as that takes at
    most this share of the run's time. 0 turns this off."""
    save_interval: PositiveInt = 2000
    """Steps between checkpoints."""
    keep_checkpoints: NonNegativeInt = 3
    """How many of the newest checkpoint sets are kept. 0 keeps them all."""
    keep_best: BestMetric | None = "text_mcd"
    """The validation metric whose [best checkpoint](evaluation.md#measure-during-training) is kept:
    `text_mcd`, `mel`, `mcd`, `kl`, `duration` or `pitch`. `null` keeps no best checkpoint.
    Without `data.train`, the default is `mcd`."""
    test_sentences: Annotated[tuple[str, ...], TEXT] = ()
    """Texts that each of the first four speakers says at every validation."""

    @property
    def frame_budget(self) -> int:
        return self.max_batch_frames or 1000 * self.batch_size


class FinetuneConfig(Section):
    base: Annotated[Text | None, INPUT_PATH] = None
    """The pretrained voice whose weights start a new run: `builtin:en`, a run folder, a
    `G_*.pth`, `hf:OWNER/NAME`, `piper:NAME`, or [another trainer's
    voice](finetuning.md#import-a-voice)."""
    inherit: bool | None = None
    """Whether the base provides the sizes, audio settings and front end that you do not set. By
    default, it does, but the run stops if the recipe states other sizes."""
    parts: Annotated[NonEmpty[Part] | None, BASE] = None
    """Load only these parts of the synthesizer, and start the others from random weights. The
    default is all parts."""
    freeze: Annotated[tuple[Part, ...], BASE] = ()
    """Parts that are not trained, and so keep the base's weights."""
    posterior_steps: Annotated[PositiveInt, BASE] = 400
    """For an imported base without a posterior encoder: the number of steps in which one is
    fitted before training starts."""
    discriminator: Annotated[Text | None, INPUT_PATH, BASE] = None
    """A `D_*.pth`. The default is the one beside the base, if there is one."""
    duration_discriminator: Annotated[Text | None, INPUT_PATH, BASE] = None
    """A `DUR_*.pth`. The default is the one beside the base, if there is one."""


class Config(Section):
    run: RunConfig = RunConfig()
    data: DataConfig = DataConfig()
    audio: Annotated[AudioConfig, FEATURES] = AudioConfig()
    model: Annotated[ModelConfig, ARCHITECTURE] = ModelConfig()
    alignment: AlignmentConfig = AlignmentConfig()
    excitation: Annotated[ExcitationConfig, FEATURES] = ExcitationConfig()
    vocoder: Annotated[VocoderConfig, ARCHITECTURE] = VocoderConfig()
    shifted_targets: ShiftedTargetsConfig = ShiftedTargetsConfig()
    discriminator: Annotated[DiscriminatorConfig, ARCHITECTURE] = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    train: TrainConfig = TrainConfig()
    finetune: FinetuneConfig = FinetuneConfig()

    @property
    def signal_types(self) -> tuple[SignalType, ...]:
        """SiFi-GAN's signals, and then the signals that only the envelope filter gets."""
        own, envelope = self.excitation.signal_types, self.vocoder.envelope
        extra = dict.fromkeys(envelope.extra_signals if envelope.knots else ())
        return (*own, *(kind for kind in extra if kind not in own))

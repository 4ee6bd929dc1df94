"""Checks across several settings: conflicts, and settings that have no effect."""

import math
from collections.abc import Iterator
from typing import get_args

from sifivits.config.keys import DEFAULTS, settings_of
from sifivits.config.schema import Config, Part

# A rule has a section, its keys, whether the keys have an effect, and the condition in words.
Rule = tuple[str, tuple[str, ...], object, str]

SCHEDULES = {"G": "schedule", "D": "schedule.D", "DUR": "schedule.DUR"}
OPTIMIZERS = {"G": "optimizer", "D": "optimizer.D", "DUR": "optimizer.DUR"}
SCHEDULE_KEYS = {
    "exponential": ("epoch_decay",),
    "multistep": ("milestones", "factor"),
    "cosine": ("steps", "floor"),
}


def conflicts(config: Config) -> Iterator[str]:
    """Yield a message for each rule that the config breaks."""
    for check in (
        _ranges,
        _networks,
        _spectral_discriminator,
        _segment,
        _ineffective_or_missing,
        _finetune,
    ):
        yield from check(config)


def ineffective_settings(config: Config) -> dict[str, str]:
    """Map each non-default setting that has no effect to the condition that it needs."""
    data, discriminator, gentle = config.data, config.discriminator, config.optimizer.gentle_parts
    uses_pitch = config.model.flow.pitch_conditioning or config.model.prior == "flow_matching"
    sampled = config.model.intonation == "sampled"
    sines = {"sine", "sines", "pulses"} & set(config.signal_types)
    raw = config.excitation.sine_f0 == "raw"
    sine_keys = ("sine_f0", "sine_amplitude", "voiced_noise", "unvoiced_noise", "interpolate_f0")
    layer_keys = ("channels", "strides", "kernel_sizes")
    spectral_keys = (
        "hop_lengths",
        "win_lengths",
        "magnitude",
        "max_channels",
        "padded",
        *layer_keys,
    )
    context_keys = ("context_layer", "context_revision")
    period_keys = ("max_channels", *layer_keys)
    envelope_keys = ("channels", "network", "layers", "extra_signals", "subframes")
    sampler_keys = ("channels", "encoder_layers", "layers", "dropout", "steps")
    flow_matching = config.model.prior == "flow_matching"
    widens = (discriminator.spectral.max_channels or 0) >= discriminator.spectral.channels
    finetune_keys = (
        "discriminator",
        "duration_discriminator",
        "parts",
        "freeze",
        "posterior_steps",
        "scale_steps",
    )
    rules: list[Rule] = [
        *_schedule_rules(config),
        ("data", ("phoneme_style",), data.frontend == "phonemes", "data.frontend is phonemes"),
        ("data", context_keys, data.context_model, "data.context_model is set"),
        ("data", ("val_clips",), not data.val, "data.val is unset"),
        ("train", ("default_epochs",), config.train.max_steps, "train.max_steps is set"),
        ("alignment", ("noise_decay",), config.alignment.noise, "alignment.noise is above 0"),
        ("excitation", sine_keys, sines, "a sine is among the signal types"),
        (
            "excitation",
            ("unvoiced_cutoff",),
            "pulses" in config.signal_types and not raw,
            "pulses are used and excitation.sine_f0 is continuous",
        ),
        (
            "excitation",
            ("restart_phase",),
            sines and raw,
            "a sine is used and excitation.sine_f0 is raw",
        ),
        (
            "discriminator.spectral",
            spectral_keys,
            discriminator.spectral.fft_sizes,
            "it has fft_sizes",
        ),
        (
            "discriminator.spectral",
            ("max_channels",),
            widens,
            "it is at least discriminator.spectral.channels",
        ),
        ("discriminator.period", period_keys, discriminator.period.periods, "it has periods"),
        (
            "loss",
            ("extra_mel_fft_sizes", "mel_repulsion", "mel_root"),
            config.loss.mel,
            "loss.mel is above 0",
        ),
        ("model", ("intonation_solver",), sampled, "model.intonation is sampled"),
        ("loss", ("intonation",), sampled, "model.intonation is sampled"),
        (
            "shifted_targets",
            ("semitones",),
            config.shifted_targets.share,
            "shifted_targets.share is above 0",
        ),
        (
            "vocoder.envelope",
            envelope_keys,
            config.vocoder.envelope.knots,
            "vocoder.envelope.knots is above 0",
        ),
        ("model.latent_sampler", sampler_keys, flow_matching, "model.prior is flow_matching"),
        ("loss", ("latent_sampler",), flow_matching, "model.prior is flow_matching"),
        ("model.flow", ("follows_shift",), uses_pitch, "the prior is conditioned on pitch"),
        ("optimizer", ("gentle_learning_rate",), gentle, "optimizer.gentle_parts names a part"),
        ("finetune", finetune_keys, config.finetune.base, "finetune.base is set"),
    ]
    settings = settings_of(config)
    return {
        key: condition
        for section, names, has_effect, condition in rules
        for key in (f"{section}.{name}" for name in names)
        if not has_effect and settings[key] != DEFAULTS[key]
    }


def _ranges(config: Config) -> Iterator[str]:
    audio, data = config.audio, config.data
    nyquist = ("half of audio.sample_rate", audio.sample_rate / 2)
    mel_top = ("audio.mel_fmax", audio.mel_fmax) if audio.mel_fmax else nyquist
    fft = ("audio.fft_size", audio.fft_size)
    window = ("audio.win_length", audio.win_length) if audio.win_length else fft
    for (low_name, low), (high_name, high) in [
        (("audio.f0_min", audio.f0_min), ("audio.f0_max", audio.f0_max)),
        (("audio.f0_max", audio.f0_max), nyquist),
        (("audio.mel_fmin", audio.mel_fmin), mel_top),
        (("data.min_seconds", data.min_seconds), ("data.max_seconds", data.max_seconds)),
    ]:
        if low >= high:
            yield f"{low_name} ({low:g}) is not below {high_name} ({high:g}). Lower it."
    for (low_name, low), (high_name, high) in [
        (mel_top, nyquist),
        (window, fft),
        (("audio.hop_length", audio.hop_length), window),
        (("audio.mel_bands", audio.mel_bands), ("half of audio.fft_size", audio.fft_size / 2)),
    ]:
        if low > high:
            yield f"{low_name} ({low:g}) is above {high_name} ({high:g}). Lower it."


def _networks(config: Config) -> Iterator[str]:
    model, vocoder = config.model, config.vocoder
    stages = len(vocoder.upsample_scales)
    if (product := math.prod(vocoder.upsample_scales)) != config.audio.hop_length:
        yield (
            f"vocoder.upsample_scales multiply to {product} but audio.hop_length is "
            f"{config.audio.hop_length}. Make them equal."
        )
    for key, count in [
        ("vocoder.source_dilations", len(vocoder.source_dilations)),
        ("excitation.dense_factors", len(config.excitation.dense_factors)),
    ]:
        if count != stages:
            yield (
                f"{key} has {count} entries but vocoder.upsample_scales has {stages}. "
                "Give one for each stage."
            )
    if len(vocoder.filter_dilations) != len(vocoder.filter_kernel_sizes):
        yield "vocoder.filter_dilations needs one list for each of vocoder.filter_kernel_sizes."
    if vocoder.envelope.knots and config.audio.hop_length % (2 * vocoder.envelope.subframes):
        yield "audio.hop_length must be a multiple of twice vocoder.envelope.subframes."
    for name in ("channels", "source_channels"):
        if getattr(vocoder, name) % 2**stages:
            yield f"vocoder.{name} is halved {stages} times. Make it a multiple of {2**stages}."
    for name in ("text_encoder", "flow"):
        network = getattr(model, name)
        if network.channels % network.heads:
            yield (
                f"model.{name}.channels must be a multiple of model.{name}.heads ({network.heads})."
            )
    spectral, period = config.discriminator.spectral, config.discriminator.period
    if not spectral.fft_sizes and not period.periods:
        yield (
            "discriminator.spectral.fft_sizes and discriminator.period.periods are both empty. "
            "Give at least one FFT size or period."
        )
    for key, values in [
        ("spectral.fft_sizes", spectral.fft_sizes),
        ("period.periods", period.periods),
    ]:
        if len(set(values)) < len(values):
            yield (
                f"discriminator.{key} has a value twice. "
                "Each value names one sub-discriminator, so remove the repeat."
            )


def _spectral_discriminator(config: Config) -> Iterator[str]:
    spectral, prefix = config.discriminator.spectral, "discriminator.spectral"
    pairs = {"hop_lengths": "fft_sizes", "win_lengths": "fft_sizes", "strides": "kernel_sizes"}
    uneven = [
        f"{prefix}.{name} needs one entry for each of {prefix}.{other}."
        for name, other in pairs.items()
        if (values := getattr(spectral, name)) is not None
        and len(values) != len(getattr(spectral, other))
    ]
    if uneven:
        yield from uneven
        return
    min_frames, min_bins = 1, 1
    layers = zip(spectral.kernel_sizes[::-1], spectral.strides[::-1], strict=True)
    for kernel, stride in () if spectral.padded else layers:
        min_frames = (min_frames - 1) * stride[0] + kernel[0]
        min_bins = (min_bins - 1) * stride[1] + kernel[1]
    for fft_size, hop, window in spectral.resolutions():
        if window > fft_size:
            yield f"{prefix}.win_lengths has {window} for FFT size {fft_size}. Lower it."
        if fft_size // 2 + 1 < min_bins:
            yield (
                f"{prefix}.fft_sizes has {fft_size}, but the kernels span {min_bins} "
                "frequency bins. Raise it, or use smaller kernels."
            )
        needed = math.ceil((min_frames - 1) * hop / config.audio.hop_length)
        if config.train.segment_frames < needed:
            yield (
                f"train.segment_frames ({config.train.segment_frames}) is too short for the "
                f"spectral discriminator of FFT size {fft_size}. Raise it to {needed}."
            )


def _segment(config: Config) -> Iterator[str]:
    audio = config.audio
    # An STFT reflect-pads the segment by half an FFT. The STFT loss doubles the main FFT size.
    longest = max(
        audio.fft_size * (2 if config.loss.stft else 1),
        audio.envelope_fft_size,
        *config.loss.extra_mel_fft_sizes,
        *config.discriminator.spectral.fft_sizes,
        *config.discriminator.period.periods,
    )
    if config.train.segment_frames * audio.hop_length < longest:
        yield (
            f"train.segment_frames ({config.train.segment_frames}) is shorter than the longest "
            f"window, of {longest} samples. Raise it to {math.ceil(longest / audio.hop_length)}."
        )


def _ineffective_or_missing(config: Config) -> Iterator[str]:
    for key, condition in ineffective_settings(config).items():
        default = "null" if DEFAULTS[key] is None else DEFAULTS[key]
        yield f"{key} does nothing unless {condition}. Remove it, or set it to {default}."
    if (best := config.train.keep_best) and not getattr(config.loss, best, True):
        yield f"train.keep_best is {best}, but loss.{best} is 0. Choose another metric."
    if config.data.context_model and config.data.frontend == "phonemes":
        yield "data.context_model reads words, not phonemes. Remove it, or change data.frontend."
    for network, section in OPTIMIZERS.items():
        optimizer = config.optimizer.of(network)
        if optimizer.muon_learning_rate and optimizer.name != "adamw":
            yield f"Muon works with AdamW. Set {section}.muon_learning_rate to null, or use adamw."
    for network, section in SCHEDULES.items():
        schedule = config.schedule.of(network)
        has_own_schedule = network == "G" or getattr(config.schedule, network).name
        needed = {"cosine": "steps", "multistep": "milestones"}.get(schedule.name)
        if has_own_schedule and needed and getattr(schedule, needed) is None:
            yield (
                f"{section}.name is {schedule.name}, which needs another setting. "
                f"Set {section}.{needed}."
            )


def _finetune(config: Config) -> Iterator[str]:
    finetune = config.finetune
    if finetune.inherit and finetune.base is None:
        yield (
            "finetune.base is not set, so there is nothing to inherit from. "
            "Name builtin:en, a run folder, or a Piper voice such as piper:en_US-ljspeech-medium."
        )
    if finetune.parts and (
        untrained := [part for part in finetune.freeze if part not in finetune.parts]
    ):
        yield (
            f"finetune.freeze has {', '.join(untrained)}, which would stay random. "
            "Remove each such part from finetune.freeze, or add it to finetune.parts."
        )
    if set(finetune.freeze) == set(get_args(Part)):
        yield "finetune.freeze leaves nothing to train. Remove a part from it."


def _schedule_rules(config: Config) -> Iterator[Rule]:
    names = {network: config.schedule.of(network).name for network in SCHEDULES}
    for network, section in SCHEDULES.items():
        for name, key in ((name, key) for name, keys in SCHEDULE_KEYS.items() for key in keys):
            inheriting = [
                other
                for other in ("D", "DUR")
                if getattr(getattr(config.schedule, other), key) is None
            ]
            schedule_names = [
                names[user] for user in [network, *(inheriting if network == "G" else ())]
            ]
            yield section, (key,), name in schedule_names, f"{section}.name is {name}"

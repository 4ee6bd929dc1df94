"""Translating the flat config format of SiFi-VITS2 into sifivits settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sifivits.config.keys import DEFAULTS, SECTIONS
from sifivits.utils.errors import UserError, did_you_mean

GENERATOR = "SiFiGANGenerator"
SOURCE = f"{GENERATOR}.source_network_params"
FILTER = f"{GENERATOR}.filter_network_params"
UNIVNET = "UnivNet_MRMPDiscriminator"
SPECTRAL = f"{UNIVNET}.spectral_discriminator_params"
PERIOD = f"{UNIVNET}.period_discriminator_params"

# Each sifivits key, with the flat key that it is read from.
SOURCES = {
    "data.train": "train_data_path",
    "data.val": "eval_data_path",
    "data.min_seconds": "wav_min_ms",
    "data.max_seconds": "wav_max_ms",
    "audio.sample_rate": "sampling_rate",
    "audio.hop_length": "hop_length",
    "audio.fft_size": "filter_length",
    "audio.win_length": "win_length",
    "audio.mel_bands": "n_mel_channels",
    "audio.mel_fmin": "mel_fmin",
    "audio.mel_fmax": "mel_fmax",
    "audio.f0_min": "f0_min",
    "audio.f0_max": "f0_max",
    "model.latent_channels": "hifi_gan.inter_channels",
    "model.speaker_channels": "common.gin_channels",
    "model.text_encoder.channels": "hifi_gan.hidden_channels",
    "model.text_encoder.feed_forward_channels": "hifi_gan.filter_channels",
    "model.text_encoder.heads": "hifi_gan.n_heads",
    "model.text_encoder.layers": "hifi_gan.n_layers",
    "model.text_encoder.kernel_size": "hifi_gan.kernel_size",
    "model.text_encoder.dropout": "hifi_gan.p_dropout",
    "model.posterior.channels": "hifi_gan.hidden_channels",
    "model.flow.channels": "hifi_gan.hidden_channels",
    "model.duration_predictor.channels": "dur_predictor.filter_size",
    "model.duration_predictor.kernel_size": "dur_predictor.kernel_size",
    "model.duration_predictor.dropout": "dur_predictor.dropout",
    "model.pitch_predictor.channels": "pitch_predictor.filter_size",
    "model.pitch_predictor.kernel_size": "pitch_predictor.kernel",
    "model.pitch_predictor.dropout": "pitch_predictor.dropout",
    "alignment.noise": "VITS2_config.mas_noise_scale",
    "excitation.signal_types": "SiFiGAN_utils.signal_types",
    "excitation.sine_f0": "SiFiGAN_utils.sine_f0_type",
    "excitation.sine_amplitude": "SiFiGAN_utils.sine_amp",
    "excitation.voiced_noise": "SiFiGAN_utils.noise_amp",
    "excitation.unvoiced_noise": "SiFiGAN_utils.noise_amp",
    "excitation.dilation_f0": "SiFiGAN_utils.df_f0_type",
    "excitation.dense_factors": "SiFiGAN_utils.dense_factors",
    "vocoder.channels": f"{GENERATOR}.channels",
    "vocoder.source_channels": f"{GENERATOR}.channels",
    "vocoder.kernel_size": f"{GENERATOR}.kernel_size",
    "vocoder.upsample_scales": f"{GENERATOR}.upsample_scales",
    "vocoder.source_dilations": f"{SOURCE}.resblock_dilations",
    "vocoder.filter_kernel_sizes": f"{FILTER}.resblock_kernel_sizes",
    "vocoder.filter_dilations": f"{FILTER}.resblock_dilations",
    "discriminator.spectral.fft_sizes": f"{UNIVNET}.fft_sizes",
    "discriminator.spectral.hop_lengths": f"{UNIVNET}.hop_sizes",
    "discriminator.spectral.win_lengths": f"{UNIVNET}.win_lengths",
    "discriminator.spectral.channels": f"{SPECTRAL}.channels",
    "discriminator.spectral.kernel_sizes": f"{SPECTRAL}.kernel_sizes",
    "discriminator.spectral.strides": f"{SPECTRAL}.strides",
    "discriminator.period.periods": f"{UNIVNET}.periods",
    "discriminator.period.channels": f"{PERIOD}.channels",
    "discriminator.period.max_channels": f"{PERIOD}.max_downsample_channels",
    "discriminator.period.strides": f"{PERIOD}.downsample_scales",
    "discriminator.period.kernel_sizes": f"{PERIOD}.kernel_sizes",
    "discriminator.duration.channels": "dur_discriminator.hidden_channels",
    "loss.mel": "gain_mel",
    "loss.kl": "gain_kl_spec",
    "loss.residual": "gain_reg",
    "loss.feature_matching": "gain_fm",
    "optimizer.learning_rate": "learning_rate",
    "optimizer.betas": "betas",
    "optimizer.eps": "eps",
    "optimizer.weight_decay": "weight_decay",
    "optimizer.clip_norm": "clip_grad_norm",
    "optimizer.clip_value": "clip_grad_value",
    "schedule.epoch_decay": "lr_decay",
    "train.max_epochs": "max_epochs",
    "train.batch_size": "batch_size",
    "train.segment_frames": "segments_size",
    "train.precision": "fp16_run",
    "train.processes": "DDP_use",
    "train.num_workers": "num_workers",
    "train.seed": "seed",
    "train.log_interval": "log_interval",
    "train.eval_interval": "eval_interval",
    "train.save_interval": "eval_interval",
}
FINETUNE_SOURCES = {
    "finetune.base": "finetune_G",
    "finetune.discriminator": "finetune_D",
    "finetune.duration_discriminator": "finetune_DUR",
}
# What `model.architecture: sifi_vits2` sets. It turns off everything that sifivits has added.
PUBLISHED_ARCHITECTURE = {
    "model.prior": "gaussian",
    "model.pitch_contour": "frames",
    "model.intonation": "regressed",
    "model.posterior.input": "linear",
    "model.flow.follows_shift": True,
    "excitation.signal_types": ["sine"],
    "excitation.interpolate_f0": False,
    "excitation.voiced_noise": 0.03,
    "excitation.dilation_rate": "full",
    "vocoder.envelope.knots": 0,
    "discriminator.spectral.magnitude": "linear",
    "discriminator.spectral.padded": False,
    "shifted_targets.share": 0,
    "loss.mel": 45,
    "loss.mel_repulsion": 0,
    "loss.mel_root": 0,
    "loss.latent_mel": 0,
    "loss.extra_mel_fft_sizes": [],
    "loss.kl": 1,
    "optimizer.muon_learning_rate": None,
    "optimizer.D.muon_learning_rate": None,
}
SWITCH = {True: True, False: False, "yes": True, "no": False, "on": True, "off": False}
F0_KINDS = {"f0": "raw", "cf0": "continuous"}


class Translation(NamedTuple):
    settings: dict[str, Any]
    flat_keys: dict[str, str]  # for each sifivits key, the flat key that it came from
    notes: list[str]


def is_flat(values: dict[str, Any]) -> bool:
    """Detect the format by its unique keys, so that a misplaced `batch_size` is still an error."""
    unique_keys = ("train_data_path", "DDP_use", "fp16_run", "is_finetune", GENERATOR)
    return any(key.partition(".")[0] in unique_keys for key in values)


def refuse_vits_layout(values: dict[str, Any], place: str) -> None:
    if values.keys() & {"data.training_files", "model.inter_channels", "train.c_mel"}:
        raise UserError(
            f"{place} is a config of VITS or VITS2, whose layout sifivits does not read. Start a "
            "new config with `base: 22khz`, and set data.train and data.val to the filelists of "
            "training_files and validation_files. They can stay as they are."
        )


def translate(values: dict[str, Any], place: str) -> Translation:
    """Translate a flat config, given as dotted keys. Any sifivits keys in it take priority."""
    native = {key: value for key, value in values.items() if _is_native_key(key)}

    def read(key: str, convert: Callable[[Any], Any]) -> Any:
        try:
            return convert(values[key])
        except (ArithmeticError, KeyError, TypeError) as error:
            raise UserError(
                f"{place}: {key} cannot be {values[key]!r}. Use a value of the kind that the "
                "SiFi-VITS2 example config has there."
            ) from error

    conversions: dict[str, Callable[[Any], Any]] = {
        "data.min_seconds": lambda milliseconds: milliseconds / 1000,
        "data.max_seconds": lambda milliseconds: milliseconds / 1000,
        "excitation.sine_f0": F0_KINDS.__getitem__,
        "excitation.dilation_f0": F0_KINDS.__getitem__,
        "excitation.unvoiced_noise": lambda noise: noise / 3,
        # The flat format allows extra lists after the last branch.
        "vocoder.filter_dilations": lambda lists: lists[
            : len(values.get(f"{FILTER}.resblock_kernel_sizes", lists))
        ],
        "optimizer.clip_norm": lambda limit: limit or None,
        "optimizer.clip_value": lambda limit: limit or None,
        "train.segment_frames": lambda samples: samples / values.get("hop_length", 256),
        "train.precision": lambda half: "fp16" if SWITCH[half] else "fp32",
        "train.processes": lambda parallel: "auto" if SWITCH[parallel] else 1,
    }
    finetune = "is_finetune" in values and read("is_finetune", SWITCH.__getitem__)
    if finetune and not (values.get("finetune_G") or native.get("finetune.base")):
        raise UserError(f"{place}: is_finetune is true, but finetune_G names no file. Set it.")
    sources = SOURCES | (FINETUNE_SOURCES if finetune else {})
    flat_keys = {
        native_key: flat_key
        for native_key, flat_key in sources.items()
        if flat_key in values and native_key not in native
    }
    settings = {
        native_key: read(flat_key, conversions[native_key])
        if native_key in conversions
        else values[flat_key]
        for native_key, flat_key in flat_keys.items()
    }
    unused = [key for key in values if key not in {*flat_keys.values(), *native, "is_finetune"}]
    notes = [f"{place} is in the flat SiFi-VITS2 format."]
    if unused:
        notes.append(f"Keys that are not used: {_grouped(unused, set(flat_keys.values()))}.")
    missing = [
        flat_key for flat_key in sources.values() if flat_key not in values and "." not in flat_key
    ]
    notes += [f"{key} is not used.{hint}" for key in unused if (hint := did_you_mean(key, missing))]
    return Translation(settings | native, flat_keys, notes)


def _is_native_key(key: str) -> bool:
    """Misspelt keys count too, so that they get an error. The flat format has its own `vocoder`."""
    return key in DEFAULTS or key.partition(".")[0] in SECTIONS - {"vocoder"}


def _grouped(unused: list[str], used: set[str]) -> str:
    """List the unused keys. A section with no used key is written as `section.*`."""
    used_sections = {key.partition(".")[0] for key in used}
    names = (
        f"{section}.*" if dot and section not in used_sections else key
        for key in unused
        for section, dot, _ in [key.partition(".")]
    )
    return ", ".join(dict.fromkeys(names))

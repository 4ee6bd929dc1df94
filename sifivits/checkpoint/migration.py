"""Bringing the files of earlier releases up to date. No other module knows about those releases."""

import re
from typing import Any

from sifivits.config.keys import flatten, unflatten

# What each key meant while it was absent or null. Add a row for a new key or a changed default.
WHEN_ABSENT: dict[str, Any] = {
    "data.language": "en-us",
    "data.f0_tracker": "dio_full",
    "data.f0_repair": False,
    "data.f0_refine": False,
    "data.f0_limits": "fixed",
    "data.clean": False,
    "data.trim_silence": False,
    "data.loudness": None,
    "data.frontend": "chars",
    "data.normalize": "speaking",
    "data.char_style": "nfkc",
    "model.text_encoder.reads": "all",
    "model.styles": [],
    "model.tones": False,
    "model.languages": [],
    "model.context_channels": 0,
    "model.prior": "gaussian",
    "model.pitch_contour": "frames",
    "model.intonation": "regressed",
    "model.intonation_solver": "euler",
    "model.flow.follows_shift": True,
    "excitation.interpolate_f0": False,
    "excitation.unvoiced_cutoff": None,
    "vocoder.envelope.knots": 0,
    "vocoder.envelope.network": "plain",
    "vocoder.envelope.layers": 2,
    "vocoder.envelope.subframes": 1,
    "vocoder.envelope.extra_signals": [],
    "discriminator.spectral.magnitude": "linear",
    "discriminator.spectral.padded": False,
    "loss.mel_repulsion": 0.0,
    "loss.mel_root": 0.0,
    "loss.latent_mel": 0.0,
    "loss.extra_mel_fft_sizes": [],
    "loss.kl": 1.0,
    "optimizer.muon_learning_rate": None,
    "train.average_decay": None,
    "train.keep_best": None,
    "train.min_speaker_share": 0,
}

_SCHEDULE_KEYS = ("name", "warmup_steps", "epoch_decay", "milestones", "factor", "steps", "floor")
# Each key that no longer exists, with its default and with what holds in its place.
REMOVED: dict[str, tuple[Any, str]] = {
    "data.silence_db": (40, "Silence lies 40 dB below the loudest moment of a clip."),
    "alignment.noise_decay": (2e-6, "alignment.noise falls by 0.01 in 5,000 steps."),
    "shifted_targets.semitones": ([-12, 12], "Targets are shifted by up to an octave."),
    "loss.stft": (0, "For more resolutions in the mel loss, set loss.extra_mel_fft_sizes."),
    "loss.duration": (1, "Only its ratio to loss.duration_adversarial mattered, so set that key."),
    "loss.voicing": (1, "Only its ratio to loss.pitch mattered, so set that key."),
    "loss.intonation": (1, "That loss is the only one of its network, so it needs no weight."),
    "optimizer.name": ("adamw", "Every weight that Muon does not train is trained by AdamW."),
    **{
        f"optimizer.{network}.{name}": (None, "The discriminators use the keys of `optimizer`.")
        for network in ("D", "DUR")
        for name in ("name", "betas", "weight_decay")
    },
    "optimizer.DUR.learning_rate": (None, "DUR trains at optimizer.learning_rate."),
    "optimizer.DUR.muon_learning_rate": (None, "DUR trains with AdamW."),
    "schedule.milestones": (None, "To lower the rate at a step, resume there with a lower one."),
    "schedule.factor": (0.5, "To lower the rate at a step, resume there with a lower one."),
    "schedule.warmup_from": ("network", "Each discriminator warms up from its own first step."),
    **{
        f"schedule.{network}.{name}": (None, "The discriminators use the keys of `schedule`.")
        for network in ("D", "DUR")
        for name in _SCHEDULE_KEYS
    },
    "train.tf32": (True, "A GPU uses TF32 unless train.precision is fp32."),
    "train.gain_db": (None, "Clips train at the loudness that data.loudness gives them."),
    "train.max_skipped_steps": (20, "A run stops after 20 skipped steps in a row."),
    "finetune.scale_steps": (False, "`train.default_epochs: auto` scales a fine-tune's steps."),
}

# The modules of G in checkpoint format 2, with what holds each of them today.
OWNERS = {
    **dict.fromkeys(["speakers", "styles"], "embeddings."),
    **dict.fromkeys(["posterior_encoder", "latent_to_mel", "vocoder"], "autoencoder."),
    "envelope": "autoencoder.vocoder.",
    **dict.fromkeys(["text_encoder", "flow", "latent_sampler"], "text_to_latent."),
    **dict.fromkeys(["duration_predictor", "pitch_predictor", "intonation"], "text_to_latent."),
}
PART_OF_MODULE = {
    "styles": "speakers",
    "latent_to_mel": "posterior_encoder",
    "latent_sampler": "flow",
    "intonation": "pitch_predictor",
    "envelope": "vocoder",
}
EMBEDDINGS = r"(speakers|styles|text_encoder\.(embedding|tones|languages))\.weight"


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a checkpoint, ONNX metadata or a prosody file in today's form.

    For the settings of a run, pass its `config` and its `step`. Pass `best.json` or a record of a
    manifest as it is. Beside a config, the result has `notes` on the values that no longer apply.
    """
    content = dict(stored)
    if "phrases" in content:
        content.setdefault("frontend_version", "unknown")
        if content["format_version"] == 1:  # that release normalised no text
            content["literal"] = True
        return content | {"format_version": 3}
    if "phonemes" in content and "entry" in content:  # a clip in a manifest of version 1
        fields = (phoneme.split(" ", 3) for phoneme in content["phonemes"])
        return content | {
            "phonemes": [(x, int(tone), (int(a), int(b))) for tone, a, b, x in fields]
        }
    if "reading" in content and "config" not in content:
        content |= _from_onnx_summary(content)
    if "model" in content and content["format_version"] < 2:
        content |= _from_checkpoint_1(content)
    if "learning_rate" in content:  # only the files of a checkpoint set have this key
        content = _set_labels(content) | content
    if (best := content.get("best")) and best["clips"] is None:
        content["best"] = best | {"clips": ""}
    if content.get("network") == "DUR" and "optimizer" in content:
        content["optimizer"] = _without_muon(content["optimizer"])
    if "model" in content and content["format_version"] < 3:
        content |= _from_checkpoint_2(content)
    if content.get("imported_from") and "has_posterior" not in content:
        content |= {"has_posterior": False, "follows_pitch": False}
    if "symbols" in content:
        content["provenance"] = {"step": content.get("step")} | content.get("provenance", {})
    if "config" in content:
        settings = dict(flatten(content["config"]))
        settings, content["notes"] = _without_removed(settings, content.get("step", 0))
        absent = {key: old for key, old in WHEN_ABSENT.items() if settings.get(key) is None}
        split_seed = {"data.split_seed": settings.get("train.seed", 1234)}
        content["config"] = unflatten(split_seed | settings | absent)
    return content


def removal_note(key: str) -> str | None:
    return f"{key} is no longer a setting. {REMOVED[key][1]}" if key in REMOVED else None


def _without_removed(settings: dict[str, Any], step: int) -> tuple[dict[str, Any], list[str]]:
    """Return the settings that still exist, and a note for each other one that was not default."""
    kept = {key: value for key, value in settings.items() if key not in REMOVED}
    notes = [
        f"The stored value {settings[key]} is dropped, because {removal_note(key)}"
        for key, (default, _) in REMOVED.items()
        if settings.get(key, default) != default
    ]
    if kept.get("schedule.name") == "multistep":
        passed = sum(step >= milestone for milestone in settings["schedule.milestones"])
        factor = settings.get("schedule.factor", 0.5) ** passed
        kept |= {key: x * factor for key, x in kept.items() if key.endswith("learning_rate") and x}
        kept |= {"schedule.name": "exponential", "schedule.epoch_decay": 1.0}
        notes.append(
            "schedule.name can no longer be multistep, so the run keeps the rates that it has "
            "reached. At a later milestone, resume with a lower optimizer.learning_rate."
        )
    return kept, notes


def _without_muon(optimizer: dict[str, Any]) -> dict[str, Any]:
    """AdamW cannot continue from the moments of Muon, so it starts afresh."""
    used_muon = any("momentum" in moments for moments in optimizer["state"].values())
    return optimizer | {"state": {}} if used_muon else optimizer


def _from_checkpoint_1(content: dict[str, Any]) -> dict[str, Any]:
    weights = {
        key.replace("judges.", "discriminators.", 1): weight
        for key, weight in content["model"].items()
    }
    # Its fingerprints were computed in another way. The empty prefix matches any fingerprint.
    best = content["best"] | {"clips": ""} if content.get("best") else None
    return {"model": weights, "corpus": "", "best": best}


def _set_labels(content: dict[str, Any]) -> dict[str, Any]:
    """Early files of a set name neither their network nor their set."""
    is_waveform = any(key.startswith("discriminators.") for key in content["model"])
    return {"network": "G" if "symbols" in content else "D" if is_waveform else "DUR", "set_id": ""}


def _from_checkpoint_2(content: dict[str, Any]) -> dict[str, Any]:
    """G was not split into halves, and an optimiser knew its weights by their order."""

    def renamed(by_key: dict[str, Any]) -> dict[str, Any]:
        if "symbols" not in content:  # a discriminator
            return by_key
        return {OWNERS.get(key.partition(".")[0], "") + key: x for key, x in by_key.items()}

    updated: dict[str, Any] = {x: renamed(content[x]) for x in ("model", "average") if x in content}
    if "optimizer" in content:
        keys, state = _optimizer_order(content), content["optimizer"]["state"]
        updated["optimizer"] = {"state": renamed({keys[index]: state[index] for index in state})}
    return updated


def _optimizer_order(content: dict[str, Any]) -> list[str]:
    """AdamW's weights came first, then Muon's matrices, and then the gentle parts."""
    has_muon = "betas" not in content["optimizer"]["param_groups"][0]
    parts = content.get("config", {}).get("optimizer", {}).get("gentle_parts", ())
    gentle = {*parts, *(module for module, part in PART_OF_MODULE.items() if part in parts)}

    def group(key: str) -> int:
        if key.partition(".")[0] in gentle:
            return 2
        weight = content["model"][key]
        is_matrix = weight.ndim > 1 and min(len(weight), weight[0].numel()) >= 16
        return 1 if has_muon and is_matrix and not re.fullmatch(EMBEDDINGS, key) else 0

    return sorted(content["model"], key=group)


def _from_onnx_summary(content: dict[str, Any]) -> dict[str, Any]:
    """Early exports have only a summary of their config."""
    config = {
        "data": content["reading"],
        "audio": {key: content[key] for key in ("sample_rate", "hop_length")},
        "model": {key: content.get(key) for key in ("tones", "languages", "context_channels")},
    }
    return {"config": config, "imported_from": None if content["follows_pitch"] else "Piper"}

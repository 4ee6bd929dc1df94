"""Forced alignment of reference audio, by monotonic alignment search (MAS) as in training."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from sifivits.batch import Pitch, TextBatch
from sifivits.commons import Gaussian, Noise
from sifivits.inference.prosody import MAX_PHRASE_SECONDS, PhonemeProsody, phrase_of
from sifivits.inference.reference_audio import ReferenceAudio, in_windows
from sifivits.modules import monotonic_alignment
from sifivits.text.symbols import TokenSequence
from sifivits.utils.errors import UserError

# On a scale from 0 to 1, a speaker who was not in training scores about 0.4 for the right words.
MAX_MISMATCH, MAX_OWN_MISMATCH = 0.76, 0.2
MIN_FRAMES_FOR_STATISTICS, MIN_TOKENS_TO_JUDGE = 20, 24


@torch.no_grad()
def align_reference(
    reference: ReferenceAudio, sequences: Sequence[TokenSequence]
) -> list[list[PhonemeProsody]]:
    """Return the timing and pitch of one phrase for each token sequence."""
    model, counts = reference.model, [len(tokens.ids) for tokens in sequences]
    synthesizer, speaker = model.synthesizer, model.embed(reference.speaker)
    frame_seconds = synthesizer.config.audio.hop_length / synthesizer.config.audio.sample_rate
    _check_length(reference, sum(counts), frame_seconds)

    priors = (
        synthesizer.text_side.encode(TextBatch.of([tokens]).to(synthesizer.device), speaker).prior
        for tokens in sequences
    )
    prior = Gaussian(*(torch.cat(values, dim=2) for values in zip(*priors, strict=True)))
    prior_latent = torch.cat(list(in_windows(reference.frames, reference.prior_latent)), dim=2)
    own_latent, own_voiced = _own_reading(reference, sequences)
    prior_latent = _match_statistics(
        prior_latent, reference.pitch.voiced[0], target=own_latent[..., own_voiced]
    )
    scores = monotonic_alignment.log_likelihoods(prior_latent, prior).cpu()
    own_scores = monotonic_alignment.log_likelihoods(own_latent, prior).cpu()
    # A voice that hardly recognises its own reading cannot judge a recording.
    if _mismatch(scores) > MAX_MISMATCH and _mismatch(own_scores) < MAX_OWN_MISMATCH:
        raise UserError(
            f"{reference.name} does not say this text. Give exactly the words that it says."
        )
    durations = _search(scores).split(counts)
    contours = reference.pitch.f0[0].split(
        [int(phrase_durations.sum()) for phrase_durations in durations]
    )
    table = model.voice.symbol_table
    return [
        phrase_of(table.decode(tokens.ids), phrase_durations.numpy(), f0.numpy(), frame_seconds)
        for tokens, phrase_durations, f0 in zip(sequences, durations, contours, strict=True)
    ]


def _own_reading(
    reference: ReferenceAudio, sequences: Sequence[TokenSequence]
) -> tuple[Tensor, Tensor]:
    """Return z_p [1, latent, frames] and the voicing [frames] of the voice's own reading."""
    synthesizer = reference.model.synthesizer
    speaker_id = torch.tensor([int(reference.speaker.argmax())], device=synthesizer.device)
    speaker, latents, voiced = synthesizer.embeddings(speaker_id), [], []
    for tokens in sequences:
        output = synthesizer.infer(TextBatch.of([tokens]).to(synthesizer.device), speaker, Noise(0))
        latent, pitch = output.latent[None], Pitch(output.f0[None], output.f0[None] > 0)
        latents.append(synthesizer.map_latent(latent, pitch, speaker))
        voiced.append(pitch.voiced[0])
    return torch.cat(latents, dim=2), torch.cat(voiced)


def _match_statistics(latent: Tensor, voiced: Tensor, *, target: Tensor) -> Tensor:
    """Mean and variance normalisation over voiced frames, which removes most of a new timbre."""
    source = latent[..., voiced.to(latent.device)]
    if min(source.shape[2], target.shape[2]) < MIN_FRAMES_FOR_STATISTICS:
        return latent
    (std, mean), (target_std, target_mean) = (
        torch.std_mean(frames, dim=2, keepdim=True) for frames in (source, target)
    )
    return (latent - mean) * target_std / std.clamp(min=1e-4) + target_mean


def _search(scores: Tensor) -> Tensor:
    """Log likelihoods [1, frames, tokens] -> durations [tokens]."""
    _, frames, tokens = scores.shape
    lengths = {"frame_lengths": torch.tensor([frames]), "symbol_lengths": torch.tensor([tokens])}
    return monotonic_alignment.search(scores, **lengths)[0]


def _mismatch(scores: Tensor) -> float:
    """0 if each frame is aligned with its likeliest token, and 1 if a rotated text fits as well."""
    _, frames, tokens = scores.shape
    if tokens < MIN_TOKENS_TO_JUDGE:
        return 0.0

    def cost(rotation: int) -> float:
        order = torch.arange(tokens)
        order[1:-1] = order[1:-1].roll(rotation)
        path = order.repeat_interleave(_search(scores[..., order]))
        return float((scores[0].amax(1) - scores[0, torch.arange(frames), path]).mean())

    rotated = fmean(cost(quarter * tokens // 4) for quarter in (1, 2, 3))
    return cost(0) / max(rotated, 1e-6)


def _check_length(reference: ReferenceAudio, ids: int, frame_seconds: float) -> None:
    seconds = reference.frames * frame_seconds
    if seconds > MAX_PHRASE_SECONDS:  # MAS is quadratic in the length
        raise UserError(
            f"{reference.name} lasts {seconds:.0f} s, and the limit is {MAX_PHRASE_SECONDS} s. "
            "Split the recording and its text."
        )
    if reference.frames < ids:
        raise UserError(
            f"{reference.name} lasts {seconds:.1f} s, and the text needs at least "
            f"{ids * frame_seconds:.1f} s. Give only the text that is spoken in the recording."
        )

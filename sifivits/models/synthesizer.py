"""The whole generator: VITS2 up to the latent, and SiFi-GAN from there to audio."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sifivits.batch import Batch, Excitation, Pitch, Segment, TextBatch
from sifivits.commons import (
    FixedNoise,
    Gaussian,
    Noise,
    gather_time,
    pad_replicate,
    round_durations,
    sequence_mask,
    slice_segments,
)
from sifivits.config.schema import DEFAULT_NOISE_SCALE, Config, Part
from sifivits.controls import NO_CONTROLS, ProsodyControls
from sifivits.mel_processing import LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_STD
from sifivits.models.duration import DurationPredictor
from sifivits.models.encoders import EncodedText, ExpandedText, PosteriorEncoder, TextEncoder
from sifivits.models.flow import Flow
from sifivits.models.intonation import IntonationSampler, Velocities
from sifivits.models.latent_sampler import LatentEstimates, LatentSampler
from sifivits.models.pitch import PitchPrediction, PitchPredictor
from sifivits.modules import monotonic_alignment
from sifivits.modules.layers import conv
from sifivits.modules.monotonic_alignment import PLAIN_MAS, MASOptions
from sifivits.sifigan.envelope import EnvelopeFilter
from sifivits.sifigan.excitation import make_excitation
from sifivits.sifigan.generator import SiFiGAN, VocoderOutput
from sifivits.utils.errors import BrokenVoiceError

MAX_SENTENCE_SECONDS = 200  # a longer one would fill the memory
MODULES_OF_PART: dict[Part, tuple[str, ...]] = {
    "speakers": ("speakers", "styles"),
    "text_encoder": ("text_encoder",),
    "posterior_encoder": ("posterior_encoder", "latent_to_mel"),
    "flow": ("flow", "latent_sampler"),
    "duration_predictor": ("duration_predictor",),
    "pitch_predictor": ("pitch_predictor", "intonation"),
    "vocoder": ("vocoder", "envelope"),
}


@dataclass(frozen=True)
class ClipEncoding:
    """The outputs of the networks that see whole clips."""

    text: EncodedText
    expanded: ExpandedText
    recorded_mel: Tensor  # [B, mel bands, frames], as the posterior encoder sees it
    posterior: Gaussian
    prior_latent: Tensor  # [B, latent, frames], z_p
    latent_mel: Tensor  # [B, mel bands, frames]
    durations: Tensor  # [B, symbols], from monotonic alignment search (MAS)
    predicted_log_durations: Tensor  # [B, 1, symbols]
    predicted_pitch: PitchPrediction
    intonation: Velocities | None
    latent_estimates: LatentEstimates | None
    segment_latent: Tensor  # [B, latent, segment frames], the input of the vocoder
    speaker: Tensor  # [B, channels, 1]


@dataclass(frozen=True)
class ForwardOutput(ClipEncoding):
    """The outputs of the training forward pass for one batch."""

    segment: VocoderOutput
    redrawn: Tensor | None  # [B, samples], the same segment from another draw of the excitation


class InferOutput(NamedTuple):
    """Speech that is synthesised from text alone."""

    audio: Tensor  # [samples]
    durations: Tensor  # [symbols]
    f0: Tensor  # [frames], 0 where unvoiced
    latent: Tensor  # [latent, frames]


class Synthesizer(nn.Module):
    def __init__(self, config: Config, *, symbols: int, speakers: int) -> None:
        super().__init__()
        model = config.model
        self.config = config
        self.speakers = nn.Embedding(speakers, model.speaker_channels)
        self.text_encoder = TextEncoder(model, symbols)
        self.posterior_encoder = PosteriorEncoder(model, config.audio)
        self.flow = Flow(model)
        self.duration_predictor = DurationPredictor(model)
        self.pitch_predictor = PitchPredictor(model)
        self.latent_to_mel = conv(model.latent_channels, config.audio.mel_bands, 3)
        self.vocoder = SiFiGAN(
            config.vocoder,
            latent_channels=model.latent_channels,
            speaker_channels=model.speaker_channels,
            signals=len(config.excitation.signal_types),
        )
        self.envelope = EnvelopeFilter(config) if config.vocoder.envelope.knots else None
        self.intonation = IntonationSampler(model) if model.intonation == "sampled" else None
        self.latent_sampler = LatentSampler(model) if model.prior == "flow_matching" else None
        self.styles = (
            nn.Embedding(len(model.styles), model.speaker_channels) if model.styles else None
        )

    @property
    def device(self) -> torch.device:
        return self.speakers.weight.device

    def forward(self, batch: Batch, noise: Noise, mas: MASOptions = PLAIN_MAS) -> ForwardOutput:
        """Encode and align whole clips, and vocode a segment of each."""
        clips = self.encode_clips(batch, noise, mas)
        segment, redrawn = self.vocode_segment(clips.segment_latent, batch.segment, clips.speaker)
        return ForwardOutput(**vars(clips), segment=segment, redrawn=redrawn)

    def encode_clips(self, batch: Batch, noise: Noise, mas: MASOptions) -> ClipEncoding:
        speaker = self.speakers(batch.speakers)[..., None]
        # Only the text side gets the style, so a recording can be encoded without knowing it.
        styled = speaker if self.styles is None else speaker + self.styles(batch.styles)[..., None]
        symbol_mask = sequence_mask(batch.symbol_lengths, batch.text_batch.symbols.shape[1])
        text = self.text_encoder(batch.text_batch, symbol_mask, styled)

        recorded = self.posterior_encoder.analyse(batch.audio, batch.pitch, batch.frame_lengths)
        mask = sequence_mask(batch.frame_lengths, batch.pitch.hz.shape[1])
        posterior = self.posterior_encoder(recorded.features, mask, speaker)
        latent = posterior.sample(noise) * mask
        prior_latent = self.flow(latent, mask, speaker, batch.pitch)

        scores = monotonic_alignment.log_likelihoods(prior_latent, text.prior)
        if isinstance(mas.noise, Tensor) or mas.noise:
            valid = mask.transpose(1, 2) * symbol_mask
            scores = monotonic_alignment.add_noise(scores, valid, mas.noise)
        if isinstance(mas.guide, Tensor) or mas.guide:
            scores = monotonic_alignment.add_diagonal_prior(
                scores, frame_mask=mask, symbol_mask=symbol_mask, weight=mas.guide
            )
        durations = monotonic_alignment.search(
            scores, frame_lengths=batch.frame_lengths, symbol_lengths=batch.symbol_lengths
        )
        expanded = text.expand(durations, mask)

        predicted_pitch, intonation = self.predict_pitch(expanded, styled, batch.pitch, noise)
        estimates = None
        if self.latent_sampler is not None:
            estimates = self.latent_sampler(expanded, styled, batch.pitch, posterior.mean, noise)
        segment = slice_segments(latent, batch.segment.starts, batch.segment.f0.shape[1])
        return ClipEncoding(
            text=text,
            expanded=expanded,
            recorded_mel=recorded.log_mel,
            posterior=posterior,
            prior_latent=prior_latent,
            latent_mel=self.mel_of(latent),
            durations=durations,
            predicted_log_durations=self.duration_predictor(
                text.hidden, symbol_mask, styled, noise
            ),
            predicted_pitch=predicted_pitch,
            intonation=intonation,
            latent_estimates=estimates,
            segment_latent=segment,
            speaker=speaker,
        )

    def mel_of(self, latent: Tensor) -> Tensor:
        """Predict the log mel [B, bands, frames] for the auxiliary `latent_mel` loss."""
        return self.latent_to_mel(latent) * LOG_MAGNITUDE_STD + LOG_MAGNITUDE_MEAN

    def predict_pitch(
        self, expanded: ExpandedText, speaker: Tensor, real: Pitch, noise: Noise
    ) -> tuple[PitchPrediction, Velocities | None]:
        """Return the predictions that the pitch losses are computed from."""
        predicted = self.pitch_predictor(expanded, speaker)
        if self.intonation is None:
            return predicted, None
        return predicted, self.intonation(expanded, speaker, predicted, real, noise)

    def vocode(self, latent: Tensor, excitation: Excitation, speaker: Tensor) -> VocoderOutput:
        """The excitation may hold several takes of the batch, one after the other."""
        takes = len(excitation.signals) // len(latent)
        vocoded = self.vocoder(latent.repeat(takes, 1, 1), excitation, speaker.repeat(takes, 1, 1))
        if self.envelope is None:
            return vocoded
        waves = torch.cat([vocoded.audio[:, None], excitation.signals], dim=1)
        return vocoded._replace(audio=self.envelope(waves, latent, speaker))

    def vocode_segment(
        self, latent: Tensor, segment: Segment, speaker: Tensor
    ) -> tuple[VocoderOutput, Tensor | None]:
        """Vocode a training segment, and in the same batch its second draw if it has one."""
        if segment.redrawn is None:
            return self.vocode(latent, segment.excitation, speaker), None
        signals, dilations = segment.excitation
        both = Excitation(
            torch.cat([signals, segment.redrawn]), tuple(stage.repeat(2, 1) for stage in dilations)
        )
        vocoded = self.vocode(latent, both, speaker)
        audio, redrawn = vocoded.audio.chunk(2)
        return VocoderOutput(audio, vocoded.source[: len(audio)]), redrawn

    @torch.no_grad()
    def reconstruct(self, wave: Tensor, pitch: Pitch, speaker_id: int, noise: Noise) -> Tensor:
        """Resynthesise a recording [samples] through the posterior encoder and the vocoder.

        `wave` and `pitch` [frames] may be on any device. The result [samples] is on the CPU.
        """
        wave, hz, voiced = (tensor[None].to(self.device) for tensor in (wave, *pitch))
        pitch = Pitch(hz, voiced)
        speaker = self.speakers.weight[speaker_id][None, :, None]
        posterior = self.posterior_encoder.encode(wave, pitch, speaker)
        excitation = make_excitation(pitch, self.config, noise)
        return self.vocode(posterior.sample(noise), excitation, speaker).audio[0].clamp(-1, 1).cpu()

    @torch.no_grad()
    def infer(
        self,
        text_batch: TextBatch,
        speaker_id: Tensor,
        noise: Noise,
        *,
        semitones: float = 0.0,
        speed: float = 1.0,
        durations: Tensor | None = None,
        controls: ProsodyControls[Tensor] | None = None,
    ) -> InferOutput:
        """Synthesise one sentence with the speaker `speaker_id` [1].

        If `durations` [1, symbols] are given, in frames, they replace the predicted durations.
        """
        controls = controls or ProsodyControls(*map(self.speakers.weight.new_tensor, NO_CONTROLS))
        speaker = self.speaker_embedding(speaker_id, controls.blend)
        text = self.encode(text_batch, speaker, controls.style)
        if durations is None:
            durations = self.predict_durations(
                text, speaker, noise, stretch=1 / speed, controls=controls
            )
        # The vocoder is trained on excitation noise of one level only, and it cannot make
        # fricatives without that noise.
        excitation_noise = Noise(generator=noise.generator) if noise.scale else FixedNoise()
        frames, audio = max(int(durations.sum()), 1), self.config.audio
        max_frames = MAX_SENTENCE_SECONDS * audio.sample_rate / audio.hop_length
        if durations.double().abs().sum() > max_frames:  # an integer sum could overflow
            raise BrokenVoiceError(
                f"One sentence would last over {MAX_SENTENCE_SECONDS} s. Raise the speed, "
                "or use an earlier checkpoint if this one has diverged."
            )
        return self.decode(
            text,
            speaker,
            durations,
            frames=frames,
            noise=noise,
            excitation_noise=excitation_noise,
            semitones=semitones,
            controls=controls,
        )

    def speaker_embedding(self, speaker_id: Tensor, blend: Tensor) -> Tensor:
        """Return the embedding [1, channels, 1] of a `blend` [1, speakers] of speakers.

        If all the weights of the blend are 0, return the embedding of `speaker_id`.
        """
        table = self.speakers.weight
        blended = (pad_replicate(blend, len(table))[..., None] * table).sum(1)
        return torch.where(blend.sum() > 0, blended, self.speakers(speaker_id))[..., None]

    def with_style(self, speaker: Tensor, style: Tensor | None) -> Tensor:
        """Add the styles by their weights `style` [1, styles]. Without weights, add the default."""
        if self.styles is None:
            return speaker
        table = self.styles.weight
        if style is None:
            return speaker + table[0, :, None]
        mixed = (pad_replicate(style, len(table))[..., None] * table).sum(1)
        return speaker + torch.where(style.sum() > 0, mixed, table[:1])[..., None]

    def encode(
        self, text_batch: TextBatch, speaker: Tensor, style: Tensor | None = None
    ) -> EncodedText:
        """Encode sentences that have no padding."""
        mask = torch.ones_like(text_batch.symbols[:, None]).float()
        return self.text_encoder(text_batch, mask, self.with_style(speaker, style))

    def predict_durations(
        self,
        text: EncodedText,
        speaker: Tensor,
        noise: Noise,
        *,
        stretch: float | Tensor,
        controls: ProsodyControls[Tensor],
    ) -> Tensor:
        """Return the number of frames of each symbol [1, symbols]."""
        styled = self.with_style(speaker, controls.style)
        log_durations = self.duration_predictor(text.hidden, text.mask, styled, noise)
        # MAS never gives a symbol less than one frame, so a lower prediction is an error.
        predicted = log_durations[:, 0].exp().clamp(min=1)
        stretches, given = (
            pad_replicate(control, predicted.shape[1])
            for control in (controls.stretches, controls.given_durations)
        )
        return round_durations(torch.where(given < 0, predicted * stretches, given), stretch)

    def decode(
        self,
        text: EncodedText,
        speaker: Tensor,
        durations: Tensor,
        *,
        frames: int,
        noise: Noise,
        excitation_noise: Noise,
        semitones: float | Tensor,
        controls: ProsodyControls[Tensor],
    ) -> InferOutput:
        """Synthesise audio. `frames` is the sum of `durations` [1, symbols], and at least 1."""
        mask = text.mask.new_ones(1, 1, frames)
        expanded = text.expand(durations, mask)
        predicted = self.sample_f0(expanded, self.with_style(speaker, controls.style), noise)
        shifts = gather_time(
            pad_replicate(controls.shifts, durations.shape[1])[:, None], expanded.symbols
        )
        controlled = predicted.apply_controls(controls, shifts)
        pitch = controlled.quantized_pitch(semitones)
        if self.config.model.flow.follows_shift:
            flow_pitch = controlled.pitch(semitones)
        else:
            flow_pitch = Pitch(predicted.pitch().hz, pitch.voiced)
        latent = self.sample_latent(expanded, speaker, flow_pitch, noise, controls.style)
        audio = self.vocode(
            latent, make_excitation(pitch, self.config, excitation_noise), speaker
        ).audio
        return InferOutput(audio[0].clamp(-1, 1), durations[0], pitch.f0[0].float(), latent[0])

    def sample_latent(
        self,
        expanded: ExpandedText,
        speaker: Tensor,
        pitch: Pitch,
        noise: Noise,
        style: Tensor | None = None,
    ) -> Tensor:
        noise = noise.scaled(self.config.model.temperature)
        if self.latent_sampler is not None:
            return self.latent_sampler.sample(
                expanded, self.with_style(speaker, style), pitch, noise
            )
        return self.flow.inverse(expanded.prior.sample(noise), expanded.mask, speaker, pitch)

    def sample_f0(self, expanded: ExpandedText, speaker: Tensor, noise: Noise) -> PitchPrediction:
        prediction = self.pitch_predictor(expanded, speaker)
        if self.intonation is not None:
            # The default noise scale maps to 1 here, because less noise would flatten the pitch.
            variation = noise.scaled(1 / DEFAULT_NOISE_SCALE)
            prediction = self.intonation.sample(expanded, speaker, prediction, variation)
        frame_rate = self.config.audio.sample_rate / self.config.audio.hop_length
        return prediction.smoothed(self.config.model.pitch_smoothing * frame_rate)


def belongs_to(key: str, parts: Iterable[Part]) -> bool:
    """Return whether the weight named `key` belongs to one of the `parts`."""
    return any(key.partition(".")[0] in MODULES_OF_PART[part] for part in parts)


def parameters_of(synthesizer: nn.Module, parts: Iterable[Part]) -> list[nn.Parameter]:
    return [weight for key, weight in synthesizer.named_parameters() if belongs_to(key, parts)]

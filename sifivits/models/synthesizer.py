"""The whole generator: VITS2 up to the latent, and SiFi-GAN from there to audio."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sifivits.batch import Batch
from sifivits.commons import (
    Gaussian,
    Noise,
    round_durations,
    sequence_mask,
    slice_segments,
    symbol_of_frame,
)
from sifivits.config.schema import Config
from sifivits.mel_processing import LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_SPREAD, spectrogram
from sifivits.models.duration import DurationPredictor
from sifivits.models.encoders import EncodedText, PosteriorEncoder, TextEncoder
from sifivits.models.flow import Flow
from sifivits.models.pitch import PitchPrediction, PitchPredictor
from sifivits.modules import monotonic_alignment
from sifivits.modules.layers import conv
from sifivits.modules.monotonic_alignment import NO_AIDS, Aids
from sifivits.sifigan.excitation import make_excitation
from sifivits.sifigan.generator import SiFiGAN, Vocoded

SPEAKING_NOISE = 0.667  # below 1, since the prior's tails give rough speech


@dataclass(frozen=True)
class Reconstruction:
    """What the training pass makes of a batch."""

    text: EncodedText  # for each symbol
    expanded: EncodedText  # for each frame
    magnitude: Tensor  # [B, bins, frames], of the recording
    posterior: Gaussian
    flowed: Tensor  # [B, latent, frames]
    latent_mel: Tensor  # [B, mel bands, frames]
    durations: Tensor  # [B, symbols], found by alignment search
    predicted_log_durations: Tensor  # [B, 1, symbols]
    predicted_pitch: PitchPrediction
    segment: Vocoded


class Utterance(NamedTuple):
    """Speech made from text alone."""

    audio: Tensor  # [samples]
    durations: Tensor  # [symbols]
    f0: Tensor  # [frames], 0 where unvoiced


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

    def forward(self, batch: Batch, noise: Noise, aids: Aids = NO_AIDS) -> Reconstruction:
        """Encode and align whole clips, and vocode a segment of each."""
        speaker = self.speakers(batch.speakers)[..., None]
        symbol_mask = sequence_mask(batch.symbol_lengths, batch.symbols.shape[1])
        text = self.text_encoder(batch.symbols, symbol_mask, speaker)

        magnitude = spectrogram(batch.audio, self.config.audio, batch.frame_lengths)
        frames = magnitude.shape[2]
        mask = sequence_mask(batch.frame_lengths, frames)
        posterior = self.posterior_encoder(magnitude, mask, speaker)
        latent = posterior.sample(noise) * mask
        flowed = self.flow(latent, mask, speaker, batch.pitch)

        scores = monotonic_alignment.log_likelihoods(flowed, text.prior)
        if aids.noise:
            valid = mask.transpose(1, 2) * symbol_mask
            scores = monotonic_alignment.with_noise(scores, valid, aids.noise)
        if aids.guide:
            scores = monotonic_alignment.with_guide(
                scores, frame_mask=mask, symbol_mask=symbol_mask, weight=aids.guide
            )
        durations = monotonic_alignment.search(
            scores, frame_lengths=batch.frame_lengths, symbol_lengths=batch.symbol_lengths
        )
        expanded = text.expand(symbol_of_frame(durations, frames), mask)

        segment = slice_segments(latent, batch.segment.starts, batch.segment.f0.shape[1])
        return Reconstruction(
            text=text,
            expanded=expanded,
            magnitude=magnitude,
            posterior=posterior,
            flowed=flowed,
            latent_mel=self.latent_to_mel(latent) * LOG_MAGNITUDE_SPREAD + LOG_MAGNITUDE_MEAN,
            durations=durations,
            predicted_log_durations=self.duration_predictor(
                text.hidden, symbol_mask, speaker, noise
            ),
            predicted_pitch=self.pitch_predictor(expanded.hidden, mask, speaker),
            segment=self.vocoder(segment, batch.segment.excitation, speaker),
        )

    @torch.no_grad()
    def speak(
        self,
        symbols: Tensor,
        speaker_id: Tensor,
        noise: Noise,
        *,
        semitones: float = 0.0,
        speed: float = 1.0,
    ) -> Utterance:
        """Speak one sentence: `symbols` [1, symbols], `speaker_id` [1]."""
        speaker = self.speakers(speaker_id)[..., None]
        text = self.text_encoder(symbols, torch.ones_like(symbols[:, None]).float(), speaker)
        log_durations = self.duration_predictor(text.hidden, text.mask, speaker, noise)
        # Alignment never gives a symbol less than a frame, so a lower prediction is an error.
        durations = round_durations(log_durations[:, 0].exp().clamp(min=1) / speed)

        frames = max(int(durations.sum()), 1)
        mask = text.mask.new_ones(1, 1, frames)
        expanded = text.expand(symbol_of_frame(durations, frames), mask)
        pitch = self.pitch_predictor(expanded.hidden, mask, speaker).pitch(semitones)
        latent = self.flow.inverse(expanded.prior.sample(noise), mask, speaker, pitch)

        # The vocoder knows the excitation's noise at one level only, so it is on or off.
        hiss = noise._replace(scale=float(noise.scale > 0))
        excitation = make_excitation(pitch, self.config, hiss)
        audio = self.vocoder(latent, excitation, speaker).audio
        return Utterance(audio[0], durations[0], pitch.raw[0])

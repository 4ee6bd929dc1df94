"""A summary of the metrics of many sentences, as JSON and as table rows."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from sifivits.evaluation.evaluator import Scores, SentenceResult
from sifivits.metrics.asr import AsrModel
from sifivits.metrics.error_rates import error_rates
from sifivits.metrics.periodicity import periodicity_metrics
from sifivits.metrics.pitch import pitch_metrics, pitch_spread

Metrics = dict[str, Any]
Summary = dict[str, Metrics]  # by system

SYSTEMS = ("voice", "recordings")
BUZZ_LIMIT = 0.05  # as a fraction of the voiced frames
LABELS = {
    "mos": ("MOS, predicted by Distill-MOS", ".2f"),
    "speaker_similarity": ("Speaker similarity", ".3f"),
    "character_error": ("Character error rate (CER)", ".1%"),
    "word_error": ("Word error rate (WER)", ".1%"),
    "dnsmos_p808": ("DNSMOS P.808, predicted", ".2f"),
    "high_band_level": ("Level above 8 kHz, dB", ".1f"),
    "voiced_periodicity": ("Voiced periodicity", ".2f"),
    "unvoiced_periodicity": ("Unvoiced periodicity", ".2f"),
    "reconstruction_mos": ("MOS of reconstruction", ".2f"),
    "reconstruction_speaker_similarity": ("Speaker similarity of reconstruction", ".3f"),
    "reconstruction_voiced_periodicity": ("Voiced periodicity of reconstruction", ".2f"),
    "reconstruction_unvoiced_periodicity": ("Unvoiced periodicity of reconstruction", ".2f"),
    "high_band_distance": ("Spectral distance of reconstruction above 8 kHz, dB", ".2f"),
    "mcd": ("Mel-cepstral distortion (MCD) of reconstruction, dB", ".2f"),
    "pesq": ("PESQ of reconstruction", ".2f"),
    "seconds": ("Total duration, s", ".1f"),
    "duration_ratio": ("Duration against the recordings", ".1%"),
    "median_f0": ("Median F0, Hz", ".0f"),
    "pitch_spread": ("Standard deviation of log F0, semitones", ".2f"),
    "pitch_spread_ratio": ("F0 standard deviation against the recordings", ".0%"),
}
SHIFT_LABELS = {
    "mos": ("MOS, predicted", ".2f"),
    "pitch_error": ("Median pitch error, cents", ".1f"),
    "voiced_kept": ("Voiced frames kept", ".1%"),
    "in_tune": ("Voiced frames within 50 cents", ".1%"),
    "buzz": ("Frame-rate buzz", ".1%"),
}


def summarise(sentences: Sequence[SentenceResult], asr: AsrModel | None) -> Summary:
    """Return the metrics of each system. A metric that could not be measured is None."""
    summary = {system: _summarise_system(sentences, system, asr) for system in SYSTEMS}
    for metrics in summary.values():
        for key, ratio in {
            "seconds": "duration_ratio",
            "pitch_spread": "pitch_spread_ratio",
        }.items():
            value, recorded = metrics[key], summary["recordings"][key]
            metrics[ratio] = value / recorded if value is not None and recorded else None
    return summary


def buzz_warnings(summary: Summary, frame_rate: float) -> list[str]:
    return [
        f"At {shift} semitones, {metrics['buzz']:.0%} of voiced frames buzz at the frame rate "
        f"({frame_rate:.0f} Hz) instead of following the pitch. "
        "Continue training with a higher shifted_targets.share."
        for shift, metrics in summary["voice"]["shifts"].items()
        if (metrics["buzz"] or 0) > BUZZ_LIMIT
    ]


def tables(summary: Summary) -> list[list[list[str]]]:
    """Return the main table and the table of pitch shifts, each with its header row."""

    def cell(value: float | None, format_spec: str) -> str:
        return "-" if value is None else format(value, format_spec)

    columns = [*summary["voice"]["shifts"].values(), summary["recordings"]["shifts"]["+0"]]
    return [
        [
            ["", "Voice", "Recordings"],
            *(
                [label, *(cell(summary[system][key], format_spec) for system in SYSTEMS)]
                for key, (label, format_spec) in LABELS.items()
            ),
        ],
        [
            [
                "Shift, semitones",
                *(shift.replace("+0", "0") for shift in summary["voice"]["shifts"]),
                "Recordings",
            ],
            *(
                [label, *(cell(column[key], format_spec) for column in columns)]
                for key, (label, format_spec) in SHIFT_LABELS.items()
            ),
        ],
    ]


def _summarise_system(
    sentences: Sequence[SentenceResult], system: str, asr: AsrModel | None
) -> Metrics:
    results = [sentence.systems[system] for sentence in sentences]
    metrics: Metrics = dict.fromkeys(LABELS)
    if asr is not None:
        metrics |= error_rates(
            texts=[sentence.row.text for sentence in sentences],
            hypotheses=[result.hypothesis or "" for result in results],
            language=asr.language,
        )
        metrics["word_error"] = metrics["word_error"] if asr.counts_words else None
    for key in Scores._fields:
        values = [value for result in results if (value := getattr(result.scores, key)) is not None]
        metrics[key] = fmean(values) if values else None
    metrics |= periodicity_metrics([result.periodicity for result in results])
    reconstructed = [clip for result in results if (clip := result.reconstruction_periodicity)]
    for name, value in periodicity_metrics(reconstructed).items():
        metrics[f"reconstruction_{name}"] = value
    contours = [
        (sentence.row.speaker, sentence.systems[system].pitch[0].measured_f0)
        for sentence in sentences
    ]
    f0 = np.concatenate([contour for _, contour in contours])
    return metrics | {
        "seconds": sum(result.seconds for result in results),
        "median_f0": float(np.median(f0[f0 > 0])) if f0.any() else None,
        "pitch_spread": pitch_spread(contours),
        "shifts": {
            f"{shift:+d}": dict.fromkeys(SHIFT_LABELS)
            | {"mos": fmean(result.shifted_mos[shift] for result in results)}
            | pitch_metrics([result.pitch[shift] for result in results])
            for shift in results[0].pitch
        },
    }

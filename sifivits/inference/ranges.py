"""The limits of the numbers that a voice takes."""

from sifivits.utils.errors import UserError

RANGES = {
    "pitch": (-36, 36),
    "f0_factor": (0.125, 8),
    "intonation": (0, 4),
    "speed": (0.1, 10),
    "noise": (0, 3),
    "seed": (0, 2**63 - 1),
}


def check_ranges(preface: str = "", /, **values: float | None) -> None:
    for name, value in values.items():
        low, high = RANGES[name]
        if value is not None and not low <= value <= high:
            raise UserError(f"{preface}{name} is {value}. Give a number from {low} to {high}.")

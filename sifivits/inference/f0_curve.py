"""F0 curves in files, for resynthesis. `docs/conversion.md` describes the forms."""

import io
import logging
import os
import re
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sifivits.inference.prosody import MAX_HZ, MIN_HZ
from sifivits.utils.delimiters import split_cells
from sifivits.utils.errors import UserError
from sifivits.utils.files import atomic_write, read_bytes, read_text, write_text

log = logging.getLogger(__name__)

HEADER = "seconds,hz"
UNVOICED = {"", "nan", "na", "--undefined--"}
MAX_FRAME_MISMATCH = 2
MAX_OVERHANG_SECONDS = 0.5

F0Source = str | os.PathLike[str] | ArrayLike


def load_f0(
    source: F0Source, own_f0: NDArray[np.float32], frame_seconds: float
) -> NDArray[np.float32]:
    """Return F0 [frames]. Before a curve's first time and after its last, `own_f0` stays."""
    is_file = isinstance(source, str | os.PathLike)
    name = str(source) if is_file else "f0"
    try:
        table = np.asarray(_read(Path(name)) if is_file else source, dtype=float)
    except (ValueError, TypeError, EOFError) as error:
        raise UserError(f"{name} is not a table of numbers. Give rows of `{HEADER}`.") from error
    table, frames = table[:, None] if table.ndim == 1 else table, len(own_f0)
    if table.ndim != 2 or not len(table) or table.shape[1] not in (1, 2):
        raise UserError(f"{name} needs rows of `{HEADER}`, or one value in Hz for each frame.")
    hz = np.where(np.isnan(table[:, -1]), 0, table[:, -1])
    if len(wrong := hz[(hz != 0) & ~((hz >= MIN_HZ) & (hz <= MAX_HZ))]):
        raise UserError(
            f"{name} has {wrong[0]:g}. Give {MIN_HZ} to {MAX_HZ:,} Hz, or 0 for unvoiced."
        )
    if table.shape[1] == 1:
        if abs(len(hz) - frames) > MAX_FRAME_MISMATCH:
            raise UserError(
                f"{name} has {len(hz):,} values, and the recording has {frames:,} frames of "
                f"{1000 * frame_seconds:.2f} ms. Give one for each frame, or rows of `{HEADER}`."
            )
        return np.pad(hz, (0, MAX_FRAME_MISMATCH), "edge")[:frames].astype(np.float32)
    times, centres = table[:, 0], (np.arange(frames) + 0.5) * frame_seconds
    is_inside = 0 <= times[0] <= times[-1] < centres[-1] + MAX_OVERHANG_SECONDS
    if not (is_inside and (np.diff(times) > 0).all()):
        raise UserError(
            f"{name}: the times must rise, from 0 to at most the recording's {centres[-1]:.2f} s. "
            "Give them in seconds, in the first column."
        )
    known = hz > 0
    voiced = np.interp(centres, times, known.astype(float)) >= 0.5
    curve = np.exp(np.interp(centres, times[known], np.log(hz[known]))) if known.any() else 0
    inside = (centres > times[0] - frame_seconds) & (centres < times[-1] + frame_seconds)
    return np.where(inside, curve * voiced, own_f0).astype(np.float32)


def save_f0(path: Path, f0: NDArray[np.float32], frame_seconds: float) -> None:
    if path.suffix.lower() == ".npy":
        with atomic_write(path) as file:
            return np.save(file, f0)
    rows = (f"{(frame + 0.5) * frame_seconds:.6f},{hz:.3f}\n" for frame, hz in enumerate(f0))
    write_text(path, f"{HEADER}\n{''.join(rows)}")


def _read(path: Path) -> ArrayLike:
    if path.suffix.lower() == ".npy":
        return np.load(io.BytesIO(read_bytes(path)), allow_pickle=False)
    rows, has_columns = list[list[float]](), False
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        # A spreadsheet's error, such as #REF!, is no comment.
        if not line.strip(' \t,;"') or re.match(r"\s*(#(?![A-Z/0]+[!?]|N/A)|```)", line):
            continue
        cells = _cells(line)
        try:
            rows.append([np.nan if cell in UNVOICED else float(cell) for cell in cells])
        except ValueError as error:
            if rows or (has_columns and any(re.fullmatch(r"[\d.]+", cell) for cell in cells)):
                raise UserError(f"{path}:{number} is not `{HEADER}`. Fix that line.") from error
            has_columns = any(re.search("hz|f0", cell) for cell in cells[1:])
            if line.strip() != HEADER:
                log.info("%s:%d is read as a heading.", path, number)
    width = max((len(np.trim_zeros(np.isfinite(row), "b")) for row in rows), default=0)
    return [[*row, *[np.nan] * width][:width] for row in rows]


def _cells(line: str) -> list[str]:
    """If the delimiter is not a comma, a comma is a decimal point."""
    line = unicodedata.normalize("NFKC", line).strip().lower()
    delimiter = "[;\t|]" if re.search("[;\t|]", line) else "," if "," in line else r"\s+"
    cells = split_cells(line, ",") or [] if delimiter == "," else re.split(delimiter, line)
    return [cell.strip().strip('"').replace(",", ".") for cell in cells]

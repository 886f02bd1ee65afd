"""Height maps from files. Messages continue a sentence that starts with the file's name."""

import zipfile
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from d2fab.errors import InputError
from d2fab.fab.scan.model import Scan
from d2fab.fab.scan.text import parse_text

_TEXT = (".csv", ".tsv", ".txt", ".xyz", ".asc")
_MOST_BYTES = 4e9


def read_scan(path: Path) -> Scan:
    suffix = path.suffix.lower()
    try:
        if not path.stat().st_size:
            raise InputError("is empty. Export the scan again.")
        if (size := _unpacked_bytes(path)) > _MOST_BYTES:
            raise InputError(
                f"holds {size / 1e9:.1f} GB, and the limit is {_MOST_BYTES / 1e9:.0f} GB. "
                "Export it with fewer samples: ten across a pixel are plenty."
            )
        if suffix in _TEXT:
            return parse_text(path.read_text(encoding="utf-8-sig", errors="replace"))
        if suffix in (".npy", ".npz"):
            return _from_array(_read_numpy(path))
        if suffix in (".tif", ".tiff"):
            return _from_array(tifffile.imread(path))
        return _read_instrument(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror or error}). Check the path and the file.") from error
    except Exception as error:  # each library has its own errors for a damaged file
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"cannot be read as {suffix or 'a scan'} ({cause}). Export it again, or as CSV.") from error


def _unpacked_bytes(path: Path) -> int:
    """From the headers alone."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as tiff:
            return sum(series.nbytes for series in tiff.series[:1])
    if path.suffix.lower() in (".npy", ".npz") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _read_numpy(path: Path) -> NDArray:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        raise InputError("is damaged or holds Python objects. Save an array of numbers with numpy.save.") from error
    maps = [name for name, array in arrays.items() if array.ndim >= 2]
    if len(maps) != 1:
        raise InputError(f"holds {len(maps)} arrays that could be a height map. Save the heights alone.")
    return arrays[maps[0]]


def _from_array(array: NDArray) -> Scan:
    if array.squeeze().ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"holds {array.dtype} values of shape {array.shape}. "
            "Export one height a sample, not a colour picture or a stack."
        )
    return Scan(array.squeeze().astype(np.float64))


def _read_instrument(path: Path) -> Scan:
    try:
        from SurfaceTopography import Exceptions, read_topography  # type: ignore
    except ImportError as error:
        raise InputError(
            f"is not text ({', '.join(_TEXT)}), NumPy or TIFF. Export it as one of those, or read instruments' own "
            'formats with the extra d2fab[instruments]: `pip install ".[instruments]"` in the checkout.'
        ) from error
    with path.open("rb") as file:
        try:
            surface = read_topography(file)
        except Exceptions.CannotDetectFileFormat as error:
            raise InputError("is damaged or in no known format. Export it again, or as CSV.") from error
        if surface.dim != 2:
            raise InputError("holds a line profile. Scan the plate's whole area.")
        # The library's arrays are [x, y].
        heights = np.ma.filled(surface.heights().astype(np.float64), np.nan).T
        across, down = surface.pixel_size
        if surface.unit is None:
            return Scan(heights, aspect=float(down / across))
        pitch = float(surface.to_unit("m").pixel_size[0])
    # One unit serves for heights and positions.
    return Scan(heights, unit=float(f"{pitch / across:.12g}"), pitch=pitch, aspect=float(down / across))

"""The scans that a command is given, read against a build."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from d2fab.compiler.judging import judge_of
from d2fab.compiler.stored import Plates, Stored
from d2fab.design.units import parse_length
from d2fab.errors import InputError
from d2fab.report.model import ScannedPlate
from d2fab.runtime.progress import Progress


@dataclass(frozen=True)
class Scans:
    """The options that describe scans, as they are typed on the command line.

    Attributes:
        measured: Each scan as PLATE=FILE, with the plates counted from 1.
        unit: That of the heights, such as "um" or "0.1 nm".
        pitch: The distance between samples, such as "100 um".
        mirrored: Whether the instrument writes its rows in reverse.
    """

    measured: Sequence[str] = ()
    unit: str | None = None
    pitch: str | None = None
    mirrored: bool = False

    def read(self, stored: Stored, progress: Progress) -> tuple[Plates, list[ScannedPlate]]:
        """Return each measured plate's thickness, and what the report says about its scan."""
        geometry = stored.plan.geometry
        paths = self._paths(geometry.layers)
        if not paths:
            if self.unit or self.pitch or self.mirrored:
                raise InputError("the --scan options describe a scan; name one with --measured PLATE=FILE")
            return {}, []
        refusal = judge_of(stored.plan).scanning_refusal()
        if refusal:
            raise InputError(f"--measured: {stored.folder} {refusal}; leave it out")
        if stored.report.trained_for:  # its fitted depth would count on top of the scan's
            advice = "give the scans to the first build, and calibrate the one that is retrained from them"
            raise InputError(f"--measured: {stored.folder} was retrained for a calibrated bench; {advice}")
        from d2fab.metrology.scan import measure_plate  # slow to import

        is_bare_unit = self.unit is not None and self.unit.strip().isalpha()
        unit = _length("--scan-unit", f"1 {self.unit}" if is_bare_unit else self.unit)
        pitch = _length("--scan-pitch", self.pitch)
        designed = stored.thickness
        plates = {}
        scanned = []
        for layer, path in sorted(paths.items()):
            plate = measure_plate(path, designed, layer, geometry.grid, unit=unit, pitch=pitch, mirrored=self.mirrored)
            plates[layer] = plate.thickness
            facts = {"plate": layer + 1, "file": path.name, "notes": plate.notes, **plate.facts}
            scanned.append(ScannedPlate.model_validate(facts))
            for note in plate.notes:
                progress.note(f"{path}: {note}")
        return plates, scanned

    def _paths(self, layers: int) -> dict[int, Path]:
        """Return each scan's file, by its plate's number from 0."""
        paths: dict[int, Path] = {}
        for setting in self.measured:
            number, _, file = (part.strip() for part in setting.partition("="))
            if not (number.isdecimal() and 1 <= int(number) <= layers and file):
                raise InputError(
                    f"--measured {setting}: write PLATE=FILE with a plate from 1 to {layers}, as 1=scan.csv"
                )
            if int(number) - 1 in paths:
                raise InputError(f"--measured {setting}: plate {number} is given twice; give one scan of it")
            paths[int(number) - 1] = Path(file).expanduser()
        return paths


def _length(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_length(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None

"""The material that a proposal takes for each process, and the wavelengths at which it will do."""

from dataclasses import dataclass

from d2fab.design.materials.named import named_material


@dataclass(frozen=True)
class Stock:
    """A material that a process works in, over one band.

    Attributes:
        shortest: The first wavelength of the band, in metres.
        longest: The last one.
        remark: What the user should know of it.
        name: One of the named materials, if its index is known in the whole band.
        assumed: The index n + j kappa, if no named material gives it.
    """

    shortest: float
    longest: float
    remark: str
    name: str | None = None
    assumed: complex = 0j

    def n_at(self, wavelength: float) -> float:
        """Return the refractive index at a wavelength in metres."""
        return named_material(self.name).n_at(wavelength) if self.name else self.assumed.real

    def table(self) -> str:
        """Return the lines of [material], with their comments."""
        if self.name:
            return f'# {self.remark}\nname = "{self.name}"'
        return (
            f"# {self.remark}\n# These figures are assumed. Measure your own, since n sets the phase of every pixel.\n"
            f"n = {self.assumed.real}\nkappa = {self.assumed.imag}"
        )


_FARTHEST = 30e-3  # 10 GHz. Plates for longer waves are larger than any printer's bed.
_PHOTOPOLYMER = Stock(0.1e-3, _FARTHEST, "A cured acrylic photopolymer.", assumed=1.67 + 0.03j)
_SILICON = "High-resistivity silicon. Coat its faces: echoes between them are strong, and are not simulated."

# The first whose band holds the wavelength is taken.
_STOCKS = {
    "filament": (Stock(1.5e-3, _FARTHEST, "Polystyrene (HIPS), printed solid.", assumed=1.54 + 0.003j),),
    "resin": (_PHOTOPOLYMER,),
    "polyjet": (Stock(0.732e-3, 0.768e-3, "The resin of the published networks.", "veroblackplus"), _PHOTOPOLYMER),
    "two-photon": (
        Stock(0.45e-6, 1.6e-6, "The usual resist for fine detail.", "ip-dip"),
        Stock(0.4e-6, 1.7e-6, "A resist that is clear at this wavelength.", "su-8"),
        Stock(1.7e-6, 2.6e-6, "An acrylic resist.", assumed=1.53 + 0j),
        Stock(2.6e-6, 30e-6, "An acrylic resist, between its bands of absorption.", assumed=1.52 + 0.02j),
    ),
    "lithography": (
        Stock(0.21e-6, 2.6e-6, "A wafer of fused silica.", "fused-silica"),
        Stock(0.118e-3, 0.516e-3, _SILICON, "silicon"),
        Stock(2.6e-6, 1e-3, _SILICON, assumed=3.42 + 0j),
    ),
}


def stock_for(process: str, wavelength: float) -> Stock | None:
    """Return what a process makes plates of for this wavelength in metres, or None if it has nothing for it."""
    return next((stock for stock in _STOCKS[process] if stock.shortest <= wavelength <= stock.longest), None)

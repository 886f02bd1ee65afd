"""The field that a polarisation radiates in the background, from one slice to the next.

Each plane wave has two amplitudes, one for each of its chains: across and along its plane of incidence. A polarisation
or a field has three components: across, along and axial. The sources are first gathered from the top down, and the
amplitudes then follow from the bottom up. `Background` works out the coefficients.

These functions only add, subtract and multiply. So they serve for tensors, and for the values that emit the kernel.
"""

from typing import Any, NamedTuple

Value = Any  # a complex number for each of several plane waves
Pair = tuple[Value, Value]
Triple = tuple[Value, Value, Value]


class OfWave(NamedTuple):
    """The direction of a plane wave: the cosine and sine of its azimuth, and its wavenumber k across the axis."""

    cosine: Value
    sine: Value
    transverse: Value


class OfSlice(NamedTuple):
    """The coefficients of the chain along the plane of incidence that all waves share.

    Attributes:
        slope: From the fall of H across the slice to the field along.
        twist: From k H at its top to the axial field.
        along_source: From the polarisation along to the sources at its bottom and, less, its top.
        axial_source: From k times the axial polarisation to less the source at its top.
        along_local: From the polarisation along to its own field.
        axial_local: The same for the axial one.
    """

    slope: Value
    twist: Value
    along_source: Value
    axial_source: Value
    along_local: Value
    axial_local: Value


class OfSliceAndWave(NamedTuple):
    """The coefficients that depend on a wave's angle too.

    A *source* turns a polarisation into an amplitude, and a *response* does the same with the echo from the slices
    below. *Handed* carries an amplitude between neighbours. *Field* and *local* give the field of an amplitude, and of
    the slice's own polarisation. `Chain` explains the *pivot*.
    """

    across_source: Value
    across_handed: Value
    across_field: Value
    across_local: Value
    across_response: Value
    along_pivot: Value
    along_handed: Value
    along_response: Value
    axial_response: Value


class Step(NamedTuple):
    """One slice, for some plane waves."""

    wave: OfWave
    shared: OfSlice
    own: OfSliceAndWave

    def descend(self, polarisation: Triple, from_above: Pair) -> tuple[Pair, Pair]:
        """Return the part of this slice's amplitudes that it and those above make, and what it hands down."""
        across, along, axial = polarisation
        part_across = self.own.across_source * across + self.own.across_handed * from_above[0]
        pushed = self.shared.along_source * along
        at_top = from_above[1] - pushed - self.shared.axial_source * self.wave.transverse * axial
        return (part_across, self.own.along_pivot * at_top), (part_across, pushed + self.own.along_handed * at_top)

    def ascend(self, part: Pair, below: Pair) -> Pair:
        """Return this slice's amplitudes, from the `part` that `descend` gave and the amplitudes of the one below."""
        return part[0] + self.own.across_handed * below[0], part[1] + self.own.along_handed * below[1]

    def local_field(self, polarisation: Triple, below: Pair, here: Pair) -> Triple:
        """Return the slice's field (x, y, z), less the `self_action` of its own polarisation."""
        across = self.own.across_field * here[0] + self.own.across_local * polarisation[0]
        along = self.shared.slope * (below[1] - here[1]) + self.shared.along_local * polarisation[1]
        axial = self.shared.twist * self.wave.transverse * here[1] + self.shared.axial_local * polarisation[2]
        return *turned(self.wave, (across, along)), axial

    def change(self, polarisation: Triple, raised: Triple) -> Triple:
        """Return by how much the polarisation that the field has `raised` (x, y, z) differs from the slice's own."""
        across, along = turned(self.wave, (raised[0], raised[1]))
        return across - polarisation[0], along - polarisation[1], raised[2] - polarisation[2]

    def respond(self, change: Triple, here: Pair) -> Pair:
        """Return this slice's amplitudes after a `change` of its polarisation."""
        axial = self.own.axial_response * self.wave.transverse * change[2]
        return here[0] + self.own.across_response * change[0], here[1] + self.own.along_response * change[1] + axial


def turned(wave: OfWave, pair: Pair) -> Pair:
    """Turn components (x, y) into (across, along). It is a reflection, so it also turns them back."""
    first, second = pair
    return wave.cosine * second - wave.sine * first, wave.cosine * first + wave.sine * second

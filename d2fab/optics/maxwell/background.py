"""A background that varies only along z, and the coefficients with which a polarisation radiates in it.

Each plane wave is independent there, and splits into two: one whose electric field lies *across* its plane of incidence
(TE), and one whose field lies *along* it and along z (TM). Each is a `Chain`. Derivatives along z are the compact
differences of Numerov, which keep the phase right with only five slices in a wavelength of the material.
"""

import torch
from torch import Tensor

from d2fab.design.plate import NO_SUBSTRATE, FlatLayer
from d2fab.optics.maxwell.chain import Chain, Exterior, Port
from d2fab.optics.maxwell.faces import Faces
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.recurrence import OfSlice, OfSliceAndWave, OfWave

# A wave that turns by θ in a slice keeps its phase exactly if Numerov's β is 1/12 + θ²/240 + ...
_NUMEROV = (1 / 12, 1 / 240)
_GRAZING = 1e-12j  # a trace of loss, so that a wave at exactly 90° has a k_z to divide by
# A sample's polarisation P acts on that sample itself by about −P/ε times these. Allowing for it speeds the iteration.
_DEPOLARISATION = (0.25, 0.25, 0.5)


class Background:
    """Uniform slices on a plate's base. All is in double precision, on the CPU.

    It is only a means of solving, so any will give the same answer. One that is near the plate gives it sooner.

    Args:
        mesh: The samples.
        profile: The ε of each slice, as complex [slices].

    Attributes:
        permittivity: That of each component of the field, as [slices, 3].
        self_action: About the field that a polarisation of 1 makes at its own sample, in the same shape.
        of_wave: Each is [waves], which are the mesh's in their flat order.
        angle_of: For each wave, the number of its angle to the axis. Waves at one angle share the coefficients below.
        of_slice: Each is [slices].
        of_slice_and_angle: Each is [slices, angles].
        lowest_pivots: Those of the first node of each chain, as [across along, angles].
        ports: Each part is [bottom top, across along, angles].
    """

    def __init__(self, mesh: Mesh, profile: Tensor) -> None:
        self.mesh = mesh
        in_slices = profile.to(torch.complex128)
        on_tops = torch.cat([(in_slices[:-1] + in_slices[1:]) / 2, in_slices.new_ones(1)])
        self.permittivity = torch.stack([in_slices, in_slices, on_tops], dim=1)
        self.self_action = -torch.tensor(_DEPOLARISATION) / self.permittivity

        kx, ky = mesh.wave_vectors()
        transverse = torch.hypot(kx, ky)
        azimuth = torch.atan2(ky, kx)
        self.of_wave = OfWave(
            *((each * mesh.paired()).flatten() for each in (azimuth.cos(), azimuth.sin(), transverse))
        )
        distinct, self.angle_of = transverse.flatten().unique(return_inverse=True)

        dz = mesh.dz
        slope = 1 / (dz * in_slices)
        twist = 1j / on_tops
        twist[-1] = 0  # the top of the last slice belongs to the exterior
        local = -1 / self.permittivity - self.self_action
        self.of_slice = OfSlice(slope, twist, dz**2 * slope, dz**2 * twist, local[:, 1], local[:, 2])

        across, weights = _chain_across(mesh, distinct**2, in_slices)
        along = _chain_along(mesh, distinct**2, in_slices, on_tops)
        at_tops = along.self_responses[1:]
        from_bottoms = along.handed * along.self_responses[:-1]
        self.of_slice_and_angle = OfSliceAndWave(
            across_source=dz**2 * across.pivots / weights,
            across_handed=across.pivots,
            across_field=1 / weights,
            across_local=-_numerov(mesh, distinct**2) / weights - self.self_action[:, :1],
            across_response=dz**2 * across.self_responses / weights,
            along_pivot=along.pivots[1:],
            along_handed=along.handed,
            along_response=dz**2 * slope[:, None] * (from_bottoms - at_tops),
            axial_response=-(dz**2) * twist[:, None] * at_tops,
        )
        self.lowest_pivots = torch.stack([across.pivots[0], along.pivots[0]])
        by_kind = [torch.stack([torch.stack(port) for port in chain.ports], dim=1) for chain in (across, along)]
        self.ports = Port(*torch.stack(by_kind, dim=2))


def _chain_across(mesh: Mesh, squared: Tensor, in_slices: Tensor) -> tuple[Chain, Tensor]:
    """Return the chain for TE waves, E″ + (ε − k²) E = −P, and Numerov's weights w [slices, angles].

    The nodes are the slices' middles, and hold x = w E + β dz² P. `squared` is k² of each angle.
    """

    def weight(permittivity: Tensor | complex) -> Tensor:
        return 1 + _numerov(mesh, squared) * (permittivity - squared)

    weights = weight(in_slices[:, None])
    on_site = -(mesh.dz**2) * (in_slices[:, None] - squared) / weights
    ends = []
    for node, (permittivity, distance, substrate) in zip((0, -1), _layers_outside(mesh), strict=True):
        layer = _UniformLayer(mesh, permittivity, distance, substrate, squared, weight(permittivity))
        on_site[node] += 2 * layer.half_sine**2  # the exterior's load counts half of the end node too
        ends.append(layer.across())
    return Chain(on_site, torch.ones(len(in_slices) - 1, 1), ends), weights


def _chain_along(mesh: Mesh, squared: Tensor, in_slices: Tensor, on_tops: Tensor) -> Chain:
    """Return the chain for TM waves. The nodes are the slices' bottoms and tops, and hold the magnetic field H.

    In its unit, ε E = −H′ − P along the plane of incidence, and ε E = j k H − P along z.
    """
    # Numerov's term has k²/ε in it. The background's ε must not change the answer, so the two media's mean stands in.
    slant = squared.clamp_max(max(mesh.material.real, 1)) * 2 / (1 + mesh.material.real)
    correction = _numerov(mesh, squared) * (1 - slant)
    at_nodes = torch.cat([on_tops.new_tensor([mesh.material]), on_tops])
    on_site = mesh.dz**2 * (squared / at_nodes[:, None] - 1)
    on_site[[0, -1]] /= 2  # their outer halves belong to the exterior
    ends = [
        _UniformLayer(mesh, permittivity, distance, substrate, squared, 1 + permittivity * correction).along(inwards)
        for inwards, (permittivity, distance, substrate) in zip((1, -1), _layers_outside(mesh), strict=True)
    ]
    return Chain(on_site, 1 / in_slices[:, None] + correction, ends)


class _UniformLayer:
    """A layer beyond one end of the mesh, with the real waves in it and those of a chain that is continued there.

    Args:
        mesh: The samples.
        permittivity: The layer's.
        distance: From the end of the mesh to the layer's outer face. It may be negative.
        substrate: What lies on that face. Light enters and leaves beyond it.
        squared: k² of each plane wave.
        weight: Numerov's factor w, with which the chain's waves have sin(θ/2) = k_z dz / (2 √w).
    """

    def __init__(
        self, mesh: Mesh, permittivity: complex, distance: float, substrate: FlatLayer, squared: Tensor, weight: Tensor
    ) -> None:
        self._permittivity = permittivity
        self._weight = weight.to(torch.complex128)
        self._axial = torch.sqrt(permittivity + _GRAZING - squared)
        self._axial_in_medium = torch.sqrt(1 + _GRAZING - squared)
        self._substrate_depth = substrate.thickness * mesh.wavenumber
        self._substrate_permittivity = (substrate.index / mesh.plate.n_medium) ** 2
        self._axial_in_substrate = torch.sqrt(self._substrate_permittivity + _GRAZING - squared)
        self._crossing = torch.exp(1j * self._axial * distance)
        self.half_sine = self._axial * mesh.dz / (2 * self._weight.sqrt())
        self._half_cosine = torch.sqrt(1 - self.half_sine**2)
        self._sine = 2 * self.half_sine * self._half_cosine

    def across(self) -> Exterior:
        """Return the exterior for TE waves, whose end node lies half a slice within the mesh."""
        return Exterior(
            admittance=self._sine,
            scale=torch.sqrt(self._half_cosine / self._weight.sqrt()),
            crossing=self._crossing * (self._half_cosine + 1j * self.half_sine),
            faces=self._faces(self._axial, self._axial_in_substrate),
            electric=torch.ones_like(self._axial),
            parity=1,
        )

    def along(self, inwards: int) -> Exterior:
        """Return the exterior for TM waves. `inwards` is the sign of z for light that arrives."""
        return Exterior(
            admittance=self._weight / self._permittivity * self._sine,
            scale=torch.sqrt(self._half_cosine * self._weight.sqrt()),
            crossing=self._crossing,
            faces=self._faces(
                self._axial / self._permittivity, self._axial_in_substrate / self._substrate_permittivity
            ),
            electric=-1j * inwards * self._axial_in_medium,
            parity=-1,
        )

    def _faces(self, in_layer: Tensor, in_substrate: Tensor) -> Faces:
        """Return the way out to the medium, given k_z in the layer and in the substrate, or k_z / ε for TM waves."""
        if not self._substrate_depth:
            return Faces.between(in_layer, self._axial_in_medium)
        crossing = torch.exp(1j * self._axial_in_substrate * self._substrate_depth)
        return Faces.between(in_layer, in_substrate).then(crossing, Faces.between(in_substrate, self._axial_in_medium))


def _layers_outside(mesh: Mesh) -> list[tuple[complex, float, FlatLayer]]:
    """Return the ε, the depth and the substrate of the base below the mesh, and of the medium up to the plate's top."""
    ceiling = mesh.floor + mesh.slices * mesh.slice_depth
    below = (mesh.material, mesh.floor * mesh.wavenumber, mesh.plate.substrate)
    above = (1, (mesh.plate.top - ceiling) * mesh.wavenumber, NO_SUBSTRATE)
    return [below, above]


def _numerov(mesh: Mesh, squared: Tensor) -> Tensor:
    """Return β dz², with the β that suits a wave along the axis in the mean ε of the two media.

    It fades for waves that die out within a slice, which it would only upset.
    """
    squared_turn = mesh.dz**2 * (1 + mesh.material.real) / 2
    whole = (_NUMEROV[0] + _NUMEROV[1] * squared_turn) * mesh.dz**2
    return whole / (2 * whole * squared).clamp_min(1)

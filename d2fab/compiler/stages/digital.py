"""The stages of a digital network that is compiled to modulator frames. Its levels are the fixed masks' phases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.freshness import format_inputs
from d2fab.compiler.inference import DigitalInference
from d2fab.compiler.journal import Stage, run_stage, selecting
from d2fab.compiler.judging import Thickness
from d2fab.compiler.stages.base import Stages
from d2fab.compiler.stored import MEASURED, NETWORK, Plates, Stored, read_arrays, save_plates
from d2fab.data.matrices import WEIGHTS
from d2fab.design.file import design_error
from d2fab.design.kinds import MASK_MODEL
from d2fab.design.plate import Levels
from d2fab.design.unitary import Frames, Unitary
from d2fab.fab.exports import file_purposes, format_named
from d2fab.fab.format import Pinholes
from d2fab.fab.slm.samples import SampleModulators
from d2fab.report.model import Exported, Measured, Report, ScannedPlate
from d2fab.train.record import Validation
from d2fab.unitary.records import UnitaryFigures

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.unitary.apparatus import Apparatus
    from d2fab.unitary.frames import ModulatorCascade
    from d2fab.unitary.network import DigitalNetwork
    from d2fab.unitary.verification import Verification


class DigitalStages(Stages):
    """Learn the network, then write the masks and the frames, and send light through both."""

    inference = DigitalInference
    own_files = (WEIGHTS,)
    command_of_table: ClassVar = dict.fromkeys(("name", "export", "frames"), "export")

    _network: DigitalNetwork

    def adopt(self, levels: Levels) -> Report:
        """Take up the weights that are staged already."""
        part = self._inspect_dataset()
        self._take_weights(read_arrays(self._staged / WEIGHTS))
        return part

    def finish(self, levels: Levels) -> None:
        """Export all formats as one stage, since the frames are checked through the masks."""
        design = self._design
        inputs = {**self._inputs_of_simulation(), "process.name": design.process.name}
        inputs["frames"] = self._frames.model_dump(mode="json")
        for name in design.export.formats():
            inputs |= format_inputs(self._plan, name)
        files = tuple(file_purposes(design, self._geometry))
        work = partial(self._export, levels)
        run_stage(self.compilation, Stage("export", inputs, work, selecting("exports", "unitary"), files))

    def formats_to_renew(self, wanted: Sequence[str]) -> list[str]:
        """Return all formats."""
        return list(self._design.export.formats())

    def export_again(self, stored: Stored, formats: Sequence[str]) -> list[str]:
        """Write the masks and the frames anew."""
        self._take_weights(stored.arrays(WEIGHTS))
        self.compilation.add(self._export(stored.levels))
        if stored.report.measured:
            self.compilation.add(self._with_measured(stored.measured(), stored.report.measured.plates))
        return [name for name in stored.manifest.files if "/" in name]

    def check_again(self, stored: Stored, measured: Plates, scans: Sequence[ScannedPlate]) -> list[str]:
        """Send light through the frames and any `measured` masks. No other figure depends on [process] or [check]."""
        if measured:
            self.compilation.space.claim([MEASURED])
            self._take_weights(stored.arrays(WEIGHTS))
            self.compilation.add(self._with_measured(measured, scans))
            save_plates(self._staged / MEASURED, measured)
        return []

    def retrain(self, stored: Stored) -> Levels:
        """Keep the digital network as it is. The frames make up for the kept masks, once they are compiled."""
        np.savez(self._staged / WEIGHTS, allow_pickle=False, **stored.arrays(WEIGHTS))
        self.save_network(stored.levels)
        self.compilation.add(_part_of_training(stored.report))
        self.compilation.add(self.adopt(stored.levels))
        return stored.levels

    def _training_data(self) -> Sequence[NDArray[Any]]:
        """The test accuracy is measured with the training, so the test set counts too."""
        dataset = self.compilation.dataset
        return dataset.train.pictures, dataset.train.labels, dataset.test.pictures, dataset.test.labels

    def _training_stage(self, start: Levels | None) -> Stage:
        return Stage("train", self._inputs_of_training(start), self._learn, _part_of_training, (NETWORK, WEIGHTS))

    def _learn(self) -> Report:
        """Train the digital network, measure it, and stage its weights and its masks' levels."""
        part = self._inspect_dataset()
        self._require_samples()
        from d2fab.train.classification import hold_out_validation
        from d2fab.unitary.apparatus import Apparatus
        from d2fab.unitary.learning import learn, random_levels
        from d2fab.unitary.rotation import unitarity_error

        dataset = self.compilation.dataset
        training, held_out = hold_out_validation(self._design, dataset.train)
        with self._timing("train"), self._blaming_design():
            learnt = learn(self._design, self._geometry, training, self.checkpoint(None), self._progress)
        network = self._network = learnt.network
        apparatus = Apparatus(self._design, self._geometry)
        self._progress.note("Measuring the digital network")
        with self._timing("evaluate"):
            validation = Validation(images=len(held_out), accuracy=apparatus.accuracy(network, held_out))
            scores: dict[str, Any] = {"training": apparatus.accuracy(network, training)}
            confusion = apparatus.confusion(network, dataset.test)
            scores["test"] = scores["test_averaged"] = int(confusion.trace()) / len(dataset.test)
            if self._settings.fill < 1:
                scores["test_averaged"] = apparatus.accuracy(network, dataset.test, network.mean_masks)
            figures = Report(
                training=learnt.training.model_copy(update={"validation": validation}),
                test_images=len(dataset.test),
                scores=scores,
                confusion=confusion.tolist(),
                unitary=UnitaryFigures(unitarity_error=max(map(unitarity_error, network.weights))),
            )
        np.savez(self._staged / WEIGHTS, **network.arrays())
        self.save_network(random_levels(self._design, self._geometry))
        return part.updated(figures)

    def _export(self, levels: Levels) -> Report:
        """Write the masks and their pinholes in every format, then compile the frames and check them."""
        design = self._design
        geometry = self._geometry
        pinholes = self._pinholes
        designed = geometry.plate.thickness(levels)
        exports = {}
        masks = {}
        for name in design.export.formats():
            exported, files = self.write_format(levels, name)
            with self._timing("check"):
                format_named(name).write_pinholes(self._staged, design, geometry, pinholes)
                read_pinholes = format_named(name).read_pinholes(self._staged, design, geometry)
            phase_errors = np.angle(np.exp(1j * geometry.plate.exponent.imag * (files.thickness - designed)))
            faults = Exported(
                phase_error=float(abs(phase_errors).max()), wrong_pinholes=int((read_pinholes ^ pinholes).sum())
            )
            exports[name] = exported.updated(faults)
            masks[name] = files.thickness, read_pinholes
        source = design.hardware.headline_format(design)
        with self._timing("check"):
            figures = self._compile_frames(*masks[source])
        return Report(exports=exports, unitary=figures.model_copy(update={"masks_from": source}))

    def _compile_frames(self, thickness: Thickness, read_pinholes: Pinholes) -> UnitaryFigures:
        verification = self._verification(thickness, read_pinholes, measured={})
        samples = sorted(set(self._frames.samples))
        verification.write(self._staged, samples)
        compared = verification.figures(self._staged, samples, self._frames.checked, self._progress)
        trained = self.compilation.report.unitary
        assert trained, "training has given the unitarity error"
        return trained.model_copy(update={name: getattr(compared, name) for name in compared.model_fields_set})

    def _with_measured(self, measured: Plates, scans: Sequence[ScannedPlate]) -> Report:
        """Return the worst figures of any kind of frames, if some masks are not those that they were compiled for."""
        design = self._design
        source = format_named(design.hardware.headline_format(design))
        folder = self.compilation.folder_with(source.name)
        thickness = source.read(folder, design, self._geometry).thickness
        verification = self._verification(thickness, source.read_pinholes(folder, design, self._geometry), measured)
        with self._timing("check"):
            figures = verification.figures(folder, [], max(self._frames.checked, 1), self._progress)
        kinds = [frames for encodings in figures.frames.values() for frames in encodings.values()]
        worst = {
            "agreement": min(each.agreement for each in kinds),
            "field_error": max(each.field_error for each in kinds),
        }
        accuracy = min(each.accuracy for each in kinds)
        return Report(measured=Measured(model=MASK_MODEL, score=accuracy, other_figures=worst, plates=tuple(scans)))

    def _verification(self, thickness: Thickness, read_pinholes: Pinholes, measured: Plates) -> Verification:
        """Return the frames on a bench that has the `measured` masks.

        The least error of phase matters, so the frames are made for the `thickness` that the files hold, or for that
        of the masks which a retraining has kept.
        """
        from d2fab.unitary.apparatus import Apparatus
        from d2fab.unitary.verification import Verification

        known = np.stack([self.compilation.kept.get(layer, each) for layer, each in enumerate(thickness)])
        on_bench = np.stack([measured.get(layer, each) for layer, each in enumerate(known)])
        apparatus = Apparatus(self._design, self._geometry)
        intended = self._cascade(apparatus, known, self._pinholes)
        as_read = self._cascade(apparatus, on_bench, read_pinholes)
        return Verification(apparatus, self._network, self.compilation.dataset.test, intended, as_read)

    def _cascade(self, apparatus: Apparatus, thickness: Thickness, pinholes: Pinholes) -> ModulatorCascade:
        import torch

        from d2fab.unitary.frames import ModulatorCascade

        shown, thickness = self._design.hardware.as_shown(self._geometry, thickness)
        # The base's absorption is left out: it is the same all over, and a substrate's could underflow.
        masks = shown.plate.transmission(thickness - shown.plate.bottom) * pinholes
        panels = SampleModulators(self._design, self._geometry)
        return ModulatorCascade(apparatus, panels, torch.from_numpy(masks).to(torch.complex64))

    def _take_weights(self, arrays: dict[str, NDArray[Any]]) -> None:
        self._require_samples()
        from d2fab.unitary.network import DigitalNetwork

        self._network = DigitalNetwork.of_arrays(self._settings, arrays)

    def _require_samples(self) -> None:
        last = max(self._frames.samples, default=0)
        count = len(self.compilation.dataset.test)
        if last >= count:
            problem = f"there is no test picture {last}; give numbers from 0 to {count - 1}"
            raise design_error(self._plan.source, [("frames.samples", problem)])

    @property
    def _pinholes(self) -> Pinholes:
        return self._network.pinholes.numpy(force=True).reshape(-1, *self._geometry.grid.shape)

    @property
    def _settings(self) -> Unitary:
        return self._design.unitary or Unitary()

    @property
    def _frames(self) -> Frames:
        return self._design.frames or Frames()


def _part_of_training(report: Report) -> Report:
    """The export adds to the unitary figures, so only the one that training gives is taken."""
    part = selecting("training", "test_images", "scores", "confusion")(report)
    if report.unitary is None:
        return part
    return part.updated(Report(unitary=UnitaryFigures(unitarity_error=report.unitary.unitarity_error)))

"""The CUDA path against the CPU's: on a GPU where there is one, and everywhere on a pretended one."""

import copy
import shutil

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import d2fab
from d2fab.compiler import commands
from d2fab.compiler.inference import ClassifierInference
from d2fab.compiler.stored import read_build
from d2fab.design.file import read_ranges
from d2fab.design.machine import Machine
from d2fab.optics import Camera, Detectors, Field, FreeSpace, Lens, Mask, Modulator, Plate, Stop, System, detectors
from d2fab.optics.processor import processor_named, processor_of
from d2fab.runtime.progress import Progress
from d2fab.tolerance.curves import Curves
from d2fab.train.classification import Classification
from d2fab.train.loop import Run
from d2fab.train.network import Network

GPU = torch.device("cuda", 0)
Tensor = torch.Tensor


class PretendedGpu(TorchFunctionMode):
    """Marks the memory that a GPU would hold, and refuses to mix it with the CPU's. It computes on the CPU.

    So it finds tensors that are left behind, and runs the plain torch path. It says nothing about CUDA itself.
    """

    def __init__(self):
        super().__init__()
        self.operations = 0
        self.differentiated = set()  # the names of operations on the GPU that take a gradient
        self.uploads = []  # the shape and the bytes of each tensor that was sent there

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name, owner = dict(kwargs or {}), function.__name__, getattr(function, "__self__", None)
        if owner is Tensor.device:
            return GPU if self.holds(args[0]) else function(*args)
        if owner is Tensor.grad and name == "__get__":
            return self.mark(function(*args), self.holds(args[0]))
        if name in ("to", "cuda", "cpu"):
            return self.move(name, args, kwargs)
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        places = {self.holds(each) for each in given if each.dim() or self.holds(each)}
        if name == "numpy":
            assert kwargs.get("force") or True not in places, "numpy() of a tensor on the GPU"
        elif name == "__getitem__":
            assert self.holds(args[0]) or True not in places, "indices on the GPU for a tensor that is not"
        elif name not in ("copy_", "__set__", "_has_compatible_shallow_copy_type"):
            assert len(places) < 2, f"{name} mixes the GPU and the CPU"
        there = True in places
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        self.operations += there
        if there and any(each.requires_grad for each in given):
            self.differentiated.add(name)
        if there and name == "index_copy":
            assert len(args[2].unique()) == len(args[2]), "which of two copies to one place stays is left to chance"
        result = function(*args, **kwargs)
        return result if name == "copy_" else self.mark(result, there)

    def move(self, name, args, kwargs):
        tensor, *rest = args
        there, kind = {"cuda": True, "cpu": False}.get(name, self.holds(tensor)), tensor.dtype
        for each in [*rest, *kwargs.values()]:
            if isinstance(each, Tensor):
                there, kind = self.holds(each), each.dtype
            elif isinstance(each, torch.dtype):
                kind = each
            elif isinstance(each, str | torch.device):
                there = torch.device(each).type == "cuda"
        if there and not self.holds(tensor):
            self.uploads.append((tuple(tensor.shape), tensor.numpy(force=True).tobytes()))
        return self.mark(tensor.to(kind, copy=there != self.holds(tensor) or kwargs.get("copy", False)), there)

    @staticmethod
    def holds(tensor):
        return getattr(tensor.untyped_storage(), "on_gpu", False)

    @staticmethod
    def mark(result, there):
        for each in tree_leaves(result):
            if there and isinstance(each, Tensor):
                each.untyped_storage().on_gpu = True
        return result


@pytest.fixture(params=["real", "pretended"])
def gpu(request, monkeypatch):
    processor_named.cache_clear()
    if request.param == "real":
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        yield
    else:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
        with PretendedGpu() as pretended:
            yield pretended
        assert pretended.operations
    processor_named.cache_clear()


def test_a_tensor_that_is_left_behind_is_noticed(gpu):
    doubled = 2 * torch.ones(2).to(GPU)
    with pytest.raises((AssertionError, RuntimeError)):
        doubled + torch.ones(2)


@pytest.mark.parametrize("kind", ["thin", "thick", "panel"])
def test_network_gives_the_powers_and_gradients_of_the_cpu(plan_with, device_plan_with, kind, gpu):
    geometry = (device_plan_with if kind == "panel" else plan_with)().geometry
    rng, model = np.random.default_rng(0), "thick" if kind == "thick" else "thin"
    network = Network(geometry, rng.integers(0, 2**geometry.plate.bits, (2, *geometry.grid.shape)), model)
    objects = torch.from_numpy(rng.random((3, *geometry.grid.shape), np.float32))
    results = []
    for each, given in ((copy.deepcopy(network).cuda(), objects.cuda()), (network, objects)):
        powers = each(given)
        powers.log().sum().backward()
        results.append([powers.detach().cpu(), each.phase.grad.cpu()])
    for on_gpu, on_cpu in zip(*results, strict=True):
        assert (on_gpu - on_cpu).abs().max() < 1e-4 * on_cpu.abs().max()


@pytest.mark.parametrize(
    "readout", [Camera(3, 4.2), Detectors([(0.1, 0), (1.2, 1.3)], 1.1)], ids=["camera", "gathered"]
)
def test_every_element_gives_the_light_and_the_gradients_of_the_cpu(readout, gpu, monkeypatch):
    monkeypatch.setattr(detectors, "_LARGEST_MATRIX", 0)
    monkeypatch.setenv("D2FAB_KERNELS", "off")
    values = torch.from_numpy(np.random.default_rng(0).random((4, 10, 12), np.float32))
    results = []
    for given in (values.cuda().requires_grad_(), values.requires_grad_()):
        system = System(
            *(Mask(given[1]), Lens(9 + given[0, 0, 0]), Stop(4), FreeSpace(3)),
            *(Plate(given[2], 1.5, model="thick"), Modulator(given[3], crosstalk=0.2), FreeSpace(1)),
            readout=readout,
        )
        powers = system(Field(given[0], pitch=0.5, wavelength=1))
        powers.log().sum().backward()
        results.append([powers.detach().cpu(), given.grad.cpu()])
    for on_gpu, on_cpu in zip(*results, strict=True):
        assert (on_gpu - on_cpu).abs().max() < 1e-4 * on_cpu.abs().max()
    assert not (gpu and gpu.differentiated & NOT_REPEATABLE)


@pytest.mark.parametrize(
    "overrides",
    [
        {"train.model": "thin", "input.encoding": "phase"},
        {"train.errors": True, "process.tilt": "3 deg", "train.efficiency": 0.1},
        {"train.recipe": "paper", "train.batch": 8},
        {"train.modes": 6, "elements": [{"kind": "lens", "gap": 1, "at": "5 lambda", "focal_length": "20 lambda"}]},
    ],
    ids=str,
)
def test_training_finds_the_gradient_of_the_cpu(plan_with, overrides, gpu):
    gradients = []
    for processor in ("cuda", "cpu"):
        plan = plan_with(overrides).on(Machine(processor))
        run = Run(plan.design, plan.geometry, Classification(plan.load_dataset().train))
        gradient, _ = run.gradient(run.choose_method(Progress(False)), 0, 1.0)
        assert gradient.device.type == processor
        gradients.append(gradient.cpu())
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_basis_images_take_the_turns_of_the_cpu(plan_with, gpu, monkeypatch):
    monkeypatch.setattr("d2fab.train.latest_fields._FEWEST_A_STEP", 1)
    gradients = []
    for processor in ("cuda", "cpu"):
        plan = plan_with({"train.errors": True, "train.modes": 12, "train.batch": 20}).on(Machine(processor))
        run = Run(plan.design, plan.geometry, Classification(plan.load_dataset().train.take(np.arange(60))))
        method = run.choose_method(Progress(False))
        found = [run.gradient(method, step, done)[0] for step, done in enumerate((0.3, 0.3, 0.4))]
        assert "latest" in method.memory
        gradients.append(found[-1].cpu())
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


# From the documentation of torch.use_deterministic_algorithms. `cross_entropy` is made of NLLLoss.
NOT_REPEATABLE = {"index_select", "gather", "repeat_interleave", "cross_entropy", "nll_loss", "cumsum", "grid_sample"}
NOT_REPEATABLE |= {"index_add", "scatter", "scatter_add", "scatter_reduce", "interpolate", "adaptive_avg_pool2d"}
KINDS_OF_STEP = {
    "thin modes": {"train.model": "thin", "train.modes": 6, "train.balance": True, "train.efficiency": 0.1},
    "thick modes": {"train.modes": 6},
    "thick images": {"train.method": "images", "train.batch": 2},
    "against errors": {"train.model": "thin", "train.modes": 6, "train.errors": True, "process.detector_gain": 0.1},
}


@pytest.mark.parametrize("gpu", ["pretended"], indirect=True)
@pytest.mark.parametrize("kind", KINDS_OF_STEP)
def test_a_step_is_repeatable_and_uploads_nothing_that_the_last_one_did(plan_with, kind, gpu):
    plan = plan_with({"train.batch": 20, "layers.count": 1} | KINDS_OF_STEP[kind]).on(Machine("cuda"))
    run = Run(plan.design, plan.geometry, Classification(plan.load_dataset().train.take(np.arange(60))))
    method = run.choose_method(Progress(False))
    uploads = []
    for step in (0, 1):
        gpu.uploads.clear()
        run.gradient(method, step, 1.0)
        uploads.append({(shape, content) for shape, content in gpu.uploads if any(content)})
    assert [shape for shape, _ in uploads[0] & uploads[1]] == []
    assert "mul" in gpu.differentiated
    assert not gpu.differentiated & NOT_REPEATABLE


@pytest.mark.parametrize("gpu", ["real"], indirect=True)
@pytest.mark.parametrize("kind", KINDS_OF_STEP)
def test_two_runs_on_a_gpu_find_the_same_bits(plan_with, kind, gpu):
    plan = plan_with(KINDS_OF_STEP[kind]).on(Machine("cuda"))
    runs = [Run(plan.design, plan.geometry, Classification(plan.load_dataset().train)) for _ in range(2)]
    assert torch.equal(*(run.gradient(run.choose_method(Progress(False)), 0, 1.0)[0] for run in runs))


@pytest.fixture
def first_card_unsupported(monkeypatch):
    """Gives a function that sets the number of cards."""
    ones = torch.ones

    def ones_on(*shape, device):
        if device.index == 0:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging")
        return ones(*shape)

    monkeypatch.setattr(torch, "ones", ones_on)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    processor_named.cache_clear()
    yield lambda count: monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    processor_named.cache_clear()


def test_auto_leaves_a_card_that_torch_does_not_support_and_says_so_once(first_card_unsupported, capsys):
    first_card_unsupported(1)
    assert {processor_of(Machine("auto", budget)).type for budget in (None, 10**9)} == {"cpu"}
    assert capsys.readouterr().err.count("so the CPU is used") == 1


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_a_card_that_torch_does_not_support_is_refused_if_it_is_asked_for(first_card_unsupported, name):
    first_card_unsupported(1)
    with pytest.raises(d2fab.InputError, match=rf"--device {name}: .*no kernel image.*use --device cpu"):
        processor_of(Machine(name))


def test_a_second_card_that_works_is_taken(first_card_unsupported):
    first_card_unsupported(2)
    assert processor_of(Machine("auto")) == torch.device("cuda", 1)


def test_a_build_takes_the_gpu_by_itself_and_its_figures_are_those_of_the_cpu(design_file, tmp_path, gpu):
    overrides = {"train.steps": 5, "export.stl.holder": True, "export.stl.surrounds": True, "process.tilt": "2 deg"}
    overrides |= {"train.modes": 6, "check.draws": 2}
    result = d2fab.build(design_file, tmp_path / "gpu", overrides=overrides, progress=False)
    assert result.report["training"]["device"] == "cuda"
    one_picture = pytest.approx(result.report["accuracy"]["thick"], abs=0.007)
    assert result.evaluate(device="cpu") == one_picture
    stored = read_build(result.path)
    part = ClassifierInference(stored, machine=Machine("cuda")).judged.stack
    test = stored.plan.load_dataset().test
    ranges = read_ranges(result.design)
    assert Curves(result.design, part.geometry, test, part.system, ranges).accuracy(ranges) == one_picture
    commands.check(shutil.copytree(result.path, tmp_path / "cpu"), {}, Progress(False))
    on_cpu = d2fab.load(tmp_path / "cpu").report["tolerance"]["accuracies"]
    assert result.report["tolerance"]["accuracies"] == pytest.approx(on_cpu, abs=0.007)


def test_maxwells_equations_are_solved_on_the_gpu_as_on_the_cpu(design_file, tmp_path, gpu):
    overrides = {"train.steps": 5, "train.modes": 6, "train.solves": 1, "check.maxwell": 2, "check.draws": 0}
    overrides |= {"layers.count": 1, "layers.thickness": ["0.66 lambda", "1 lambda"], "export": {"stl": {}}}
    result = d2fab.build(design_file, tmp_path / "gpu", overrides=overrides, progress=False)
    on_cpu = shutil.copytree(result.path, tmp_path / "cpu")
    (on_cpu / "maxwell.npz").unlink()
    commands.check(on_cpu, {"check.maxwell": 1}, Progress(False))
    fields, expected = (np.load(folder / "maxwell.npz")["fields"][0] for folder in (result.path, on_cpu))
    assert np.linalg.norm(fields - expected) < 0.01 * np.linalg.norm(expected)


def test_a_panels_whole_frames_go_through_the_gpu(short_device_design_file, tmp_path, gpu):
    result = d2fab.build(short_device_design_file, tmp_path / "gpu", overrides={"train.steps": 3}, progress=False)
    assert result.evaluate(device="cpu") == pytest.approx(result.report["accuracy"]["thin"], abs=0.007)


@pytest.mark.parametrize(("device", "said"), [("cuda:99", "--device cuda:99"), ("gpu", "use auto, cpu, cuda")])
def test_a_processor_that_is_not_there_is_refused(design_file, tmp_path, device, said):
    with pytest.raises(d2fab.InputError, match=said):
        d2fab.build(design_file, tmp_path / "out", device=device, progress=False)

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import d2fab
from d2fab.cli import app
from d2fab.compiler.plan import make_plan
from d2fab.design.machine import read_machine
from d2fab.design.memory import estimated_bytes, fields_per_pass
from d2fab.design.source import source_of
from d2fab.errors import refusing_lack_of_memory
from d2fab.optics import fusion
from d2fab.train.loop import Run
from d2fab.train.network import Network

NO_SOLVES = {"train.solves": 0, "check.maxwell": False}


def on(plan, budget):
    return plan.on(read_machine("cpu", budget))


def least_budget(plan):
    with pytest.raises(d2fab.InputError, match="--memory") as refusal:
        on(plan, "1 MB")
    return re.search(r"at least ([\d.]+ GB)", str(refusal.value))[1]


@pytest.mark.parametrize(
    "overrides", [{}, {"layers.pixels": 1000, "layers.count": 20}, {"layers.pixels": 600}], ids=str
)
def test_the_budget_that_a_refusal_asks_for_is_accepted_and_holds_the_estimate(plan_with, overrides):
    plan = plan_with(overrides)
    geometry = on(plan, least_budget(plan)).geometry
    assert estimated_bytes(plan.design, geometry) <= geometry.machine.budget


def test_a_tight_budget_recomputes_fields_and_finds_the_same_gradient(plan_with, monkeypatch):
    plan, gradients = plan_with({"layers.pixels": 256, "layers.count": 7, "train.model": "thin"}), []
    objects = torch.rand(40, 16, 16, generator=torch.manual_seed(0))
    tight, roomy = (on(plan, budget).geometry for budget in (least_budget(plan), "8 GB"))
    assert fields_per_pass(tight) < len(objects) < fields_per_pass(roomy)
    recomputed, recompute = [], fusion.recomputed
    monkeypatch.setattr(fusion, "recomputed", lambda *given: recomputed.append(1) or recompute(*given))
    for geometry in (roomy, tight):
        network = Network(geometry, np.random.default_rng(0).integers(0, 16, (7, 256, 256)))
        network(objects).log().sum().backward()
        gradients.append(network.phase.grad)
        assert bool(recomputed) == (geometry is tight)
    assert (gradients[0] - gradients[1]).norm() < 1e-5 * gradients[1].norm()


def test_a_devices_whole_frames_count(device_plan_with):
    large = {"device.pixels": [2160, 3840], "layers.pixels": 500, "layers.pitch": "8 um", "layers.spacing": "100 mm"}
    least = least_budget(plan := device_plan_with(large))
    assert 10 < float(on(plan, least).sizes()["memory"].split()[-2]) <= float(least.split()[0])


@pytest.mark.parametrize(("text", "size"), [("4 GB", 4e9), ("4gb", 4e9), ("4G", 2**32), ("512 mib", 2**29)])
def test_sizes_as_people_type_them(text, size):
    assert read_machine("cpu", text).budget == size


@pytest.mark.parametrize(
    ("design", "overrides", "peak"),
    [
        ("tests/cases/plates.toml", {}, 0.45),
        ("tests/cases/silicon.toml", {"layers.pixels": 400, "layers.pitch": "80 um", "train.steps": 3}, 1.59),
        ("designs/xor_unitary.toml", {}, 0.38),
        ("designs/quickstart.toml", {}, 1.6),
        ("designs/quickstart.toml", NO_SOLVES, 0.74),
        ("designs/quickstart.toml", {"layers.pixels": 253} | NO_SOLVES, 1.55),
        ("designs/mnist_shift.toml", NO_SOLVES, 2.5),
        ("designs/mnist_tolerant.toml", {}, 3.1),
        ("designs/mnist_litho.toml", {}, 1.5),
        ("designs/mnist_slm.toml", {}, 1.8),
        ("designs/cifar_unitary.toml", {}, 1.1),
    ],
    ids=str,
)
def test_the_estimate_is_within_a_factor_of_two_of_the_peaks_in_the_docs(repository, design, overrides, peak):
    estimate = float(make_plan(repository / design, overrides).sizes()["memory"].split()[-2])
    assert peak / 2 < estimate < 2 * peak


@pytest.mark.parametrize(("lines", "peak"), [(1, 0.72), (24, 1.68)])
def test_the_estimate_and_the_least_budget_grow_with_the_wavelengths_as_the_measured_peak_does(lines, peak):
    design = {
        "light": {"wavelength": [f"{each:.4f} mm" for each in np.linspace(1, 1.05, lines)]},
        "material": {"n": 1.5},
        "layers": {"count": 3, "pixels": 256, "pitch": "0.6 mm", "spacing": "100 mm", "thickness": ["0.5 mm", "auto"]},
        "target": {"spots": [["5 mm", "0 mm"]], "spot_size": "4 mm"},
        "check": {"thick": False},
        "export": {"gds": {}},
    }
    plan = make_plan(source_of(design), {})
    assert estimated_bytes(plan.design, plan.geometry) / 1e9 == pytest.approx(peak, rel=0.25)
    assert float(least_budget(plan).split()[0]) > peak


@pytest.mark.parametrize("design", ["plates.toml", "panel.toml"])
def test_validate_warns_where_build_refuses(cases, tmp_path, monkeypatch, design):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2e9))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(total=0))
    large = ["layers.pixels=2000"] if design == "plates.toml" else ["layers.pixels=400", "device.pixels=[400, 400]"]
    arguments = [str(cases / design), *(f"--set={setting}" for setting in large)]
    assert "will refuse" not in CliRunner().invoke(app, ["validate", str(cases / design)]).output
    validated = CliRunner().invoke(app, ["validate", *arguments])
    built = CliRunner().invoke(app, ["build", *arguments, "--out", str(tmp_path / "out")])
    assert (validated.exit_code, built.exit_code) == (0, 2)
    assert "will refuse" in validated.output
    assert re.search(r"layers\.pixels: this needs .*", built.output)[0] in validated.output


def exhaust_memory(*_, **__):
    """No computer has this much, so the error is torch's own."""
    torch.empty(1 << 60, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("error", "where"),
    [
        (MemoryError(), "computer"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."), "computer"),
        (RuntimeError("MKL FFT error: Intel oneMKL DFTI ERROR: Not enough memory to allocate"), "computer"),
        (RuntimeError("std::bad_alloc"), "computer"),
        (torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."), "GPU"),
        (RuntimeError("CUDA error: out of memory"), "GPU"),
        (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "GPU"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "GPU"),
    ],
    ids=str,
)
def test_each_way_to_run_out_of_memory_is_a_refusal(error, where):
    with pytest.raises(d2fab.InputError, match=f"the {where} ran out of memory"), refusing_lack_of_memory():
        raise error


@pytest.mark.parametrize("said", ["CUDA error: an illegal memory access was encountered", "Sizes must match"])
def test_other_errors_of_torch_pass(said):
    with pytest.raises(RuntimeError, match=said), refusing_lack_of_memory():
        raise RuntimeError(said)


def test_a_run_that_runs_out_of_memory_is_refused_and_keeps_every_step(cases, tmp_path, monkeypatch):
    gradient = Run.gradient
    monkeypatch.setattr(Run, "gradient", lambda *given: gradient(*given) if given[2] < 3 else exhaust_memory())
    with pytest.raises(d2fab.InputError, match="ran out of memory"):
        d2fab.build(cases / "plates.toml", tmp_path, progress=False)
    ran = CliRunner().invoke(app, ["build", str(cases / "plates.toml"), "--out", str(tmp_path)])
    assert ran.exit_code == 2
    assert "Resuming from step 3 of 10" in ran.output
    assert "error: the computer ran out of memory" in ran.output


def test_an_evaluation_that_runs_out_of_memory_is_refused(small_build, cases, monkeypatch):
    monkeypatch.setattr(fusion, "_cascade", exhaust_memory)
    for work in (small_build.evaluate, lambda: small_build.predict(cases / "pictures" / "plain.png")):
        with pytest.raises(d2fab.InputError, match="ran out of memory"):
            work()

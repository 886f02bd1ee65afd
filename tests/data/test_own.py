"""A stranger's pictures, from their files to the prediction."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import d2fab
from d2fab import InputError
from d2fab.compiler.plan import make_plan
from d2fab.data import store
from d2fab.data.datasets import load_dataset
from d2fab.data.items import save_items
from d2fab.data.objects import ObjectPlane
from d2fab.data.selection import data_warnings, looks_inverted
from d2fab.train.classification import hold_out_validation

QUICK = {"train.model": "thin", "check": {"draws": 0, "thick": False}, "export": {"gds": {}}}


@pytest.fixture
def bars(design_file):
    return dict(np.load(design_file.with_name("bars.npz")))


def test_dark_drawings_in_folders_are_warned_of_and_predicted_as_they_were_trained(design_file, bars, tmp_path, capsys):
    for number, (picture, label) in enumerate(zip(bars["x_train"][:90], bars["y_train"], strict=False)):
        path = (
            tmp_path / "mine" / ("Train" if number < 75 else "Val") / ["top", "left", "slant"][label] / f"{number}.PNG"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        ink = np.dstack([0 * picture, np.where(picture > 100, 255, 0).astype(np.uint8)])[:, : 8 - number % 2]
        drawing = Image.fromarray(ink)  # black, on nothing
        (
            drawing
            if number % 4
            else Image.alpha_composite(Image.new("RGBA", drawing.size, "white"), drawing.convert("RGBA"))
        ).save(path)
    result = d2fab.build(
        design_file, tmp_path / "out", overrides=QUICK | {"input.dataset": "mine", "input.invert": True}
    )
    assert result.report["data_warnings"] == []
    files = sorted((tmp_path / "mine" / "Val").glob("*/*"))
    right = [each.label == path.parent.name for each, path in zip(result.predict(files), files, strict=True)]
    assert np.mean(right) == result.report["accuracy"]["thin"] > 0.8

    np.savez(
        tmp_path / "pale.npz",
        images=np.pad(255 - bars["x_train"], ((0, 0), (1, 1), (1, 1)), constant_values=255),
        labels=bars["y_train"],
    )
    capsys.readouterr()
    pale = d2fab.build(
        design_file, tmp_path / "pale", overrides=QUICK | {"input.dataset": "pale.npz", "train.steps": 1}
    )
    assert capsys.readouterr().err.count("input.invert") == 1
    assert any("set this to true" in warning for warning in pale.report["warnings"])


def test_digits_look_inverted_only_once_they_are_even_between_black_bars():
    digits = load_dataset("mnist-5k").test.pictures
    barred = np.pad(255 - digits, ((0, 0), (0, 0), (9, 9)))
    assert [looks_inverted(each) for each in (digits, 255 - digits, barred)] == [False, True, True]


def test_some_classes_are_kept_in_the_order_given(design_file):
    plan, whole = (
        make_plan(design_file, {"input.dataset": "MNIST-5k", "input.classes": [7, "1"]}),
        load_dataset("mnist-5k"),
    )
    test = plan.load_dataset().test
    assert (plan.data.classes, plan.geometry.classes, len(test)) == (("7", "1"), 2, 200)
    assert np.array_equal(test.pictures[test.labels == 0], whole.test.pictures[whole.test.labels == 7])
    for classes, words in [
        (["Sandal", "Snaker"], "did you mean 'Sneaker'"),
        (["Bag", "10"], "no class '10'; use some of .*'Sneaker'"),
        (["bag", "Bag"], "twice"),
        (["Bag"], "two or more"),
    ]:
        with pytest.raises(InputError, match=rf"input\.classes: .*{words}"):
            make_plan(design_file, {"input.dataset": "fashion-mnist", "input.classes": classes})


def test_a_rare_class_is_reported_and_can_be_weighed_up(design_file, tmp_path):
    rng, labels = np.random.default_rng(0), (np.arange(2000) % 12 == 0).astype(int)
    pictures = rng.uniform(0, 200, (2000, 8, 8))
    pictures[labels == 1, :3] += 22
    np.savez(tmp_path / "rare.npz", images=pictures, labels=labels)
    reports = [
        d2fab.build(
            design_file,
            tmp_path / f"{balance}",
            overrides=QUICK | {"input.dataset": "rare.npz", "train.balance": balance},
            progress=False,
        ).report
        for balance in (False, True)
    ]
    plain, balanced = (report["confusion"][1][1] / sum(report["confusion"][1]) for report in reports)
    assert balanced > plain + 0.2
    assert any(line.startswith("Caution: the classes are unbalanced") for line in reports[0]["verdict"]["lines"])


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, pairs):
        self.pairs = pairs

    def __iter__(self):
        return iter(self.pairs)


@pytest.mark.parametrize(
    "form",
    [
        lambda picture: Image.fromarray(picture).convert("RGB"),
        lambda picture: torch.from_numpy(picture)[None] / 255,
        lambda picture: torch.from_numpy(picture).expand(3, -1, -1),
        lambda picture: np.dstack([picture] * 3),
        lambda picture: picture.astype(np.uint16) * 257,
    ],
)
def test_pictures_from_python_come_out_the_same_in_every_form(bars, tmp_path, form):
    pairs = [
        (form(picture), torch.tensor(label)) for picture, label in zip(bars["x_test"][:9], bars["y_test"], strict=False)
    ]
    loaded = load_dataset(str(save_items(tmp_path / "data", pairs, Stream(pairs[:4]), False)))
    assert np.array_equal(loaded.train.pictures, bars["x_test"][:9])
    assert np.array_equal(loaded.test.labels, bars["y_test"][:4])


def test_a_torch_dataset_builds_and_its_copy_serves_later_commands(design_file, bars, tmp_path):
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(bars["x_train"]), torch.from_numpy(bars["y_train"]))
    dataset.classes = ["top", "left", "slant"]
    design_file.write_text(design_file.read_text().replace('dataset = "bars.npz"', ""))
    result = d2fab.build(design_file, tmp_path / "out", overrides=QUICK, dataset=dataset, progress=False)
    assert (result.classes, result.report["test_images"]) == (("top", "left", "slant"), 60)
    assert d2fab.load(result.path.rename(tmp_path / "moved")).evaluate() == result.report["accuracy"]["thin"] > 0.8


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        ([], "gave 0 pictures"),
        ([(torch.full((8, 8), -0.4), 0)], "Normalize"),
        ([np.ones((8, 8))], r"\[0\] is not"),
        ("a", "a path"),
    ],
)
def test_unusable_items_are_refused(design_file, tmp_path, dataset, words):
    with pytest.raises(InputError, match=f"dataset.*{words}"):
        d2fab.build(design_file, tmp_path / "out", dataset=dataset)
    assert not (tmp_path / "out").exists()


def test_a_large_data_set_is_never_in_memory_whole(design_file, tmp_path, monkeypatch):
    pictures = np.random.default_rng(0).integers(0, 256, (4000, 50, 50), np.uint8)
    np.savez(tmp_path / "large.npz", images=pictures, labels=np.arange(4000) % 3)
    plan = make_plan(design_file, {"input.dataset": "large.npz", "input.invert": True, "input.classes": [2, 0]})
    expected = hold_out_validation(plan.design, plan.load_dataset().train)[0]
    monkeypatch.setattr(store.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(store, "_MOST_BYTES_IN_MEMORY", 100_000)
    monkeypatch.setattr(store, "_BYTES_AT_ONCE", 100_000)
    tracemalloc.start()
    streamed = hold_out_validation(plan.design, plan.load_dataset().train)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pictures.nbytes / 5
    assert np.array_equal(streamed.pictures, expected.pictures)


def test_a_test_set_with_fewer_classes_is_numbered_by_name(tmp_path):
    class Named(list):
        pass

    train, test = Named((np.eye(4), k) for k in (0, 1, 2)), Named([(np.eye(4), 0), (np.eye(4), 1)])
    train.classes, test.classes = ["ant", "bee", "cat"], ["bee", "cat"]
    loaded = load_dataset(str(save_items(tmp_path, torch.utils.data.Subset(train, [0, 1, 2]), test, False)))
    assert [loaded.classes[label] for label in loaded.test.labels] == ["bee", "cat"]


def test_fine_strokes_survive_and_what_is_skipped_or_black_is_warned_of(design_file, tmp_path):
    for number in range(12):
        picture = np.zeros((256, 256), np.uint8)
        picture[20 * number : 20 * number + 2] = 255
        (folder := tmp_path / "fine" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{number}.png")
    (folder / "phone.HEIC").touch()
    plan = make_plan(design_file, {"input.dataset": "fine"})
    dataset = plan.load_dataset()
    objects = ObjectPlane(plan.geometry.grid, plan.design.input, plan.design.robustness).on_grid(dataset.train.pictures)
    assert objects.sum((1, 2)).tolist() == pytest.approx([2] * len(objects), rel=0.2)  # 2 / 256 of 16 x 16 samples
    dark = replace(dataset, train=replace(dataset.train, pictures=0 * dataset.train.pictures))
    black, skipped = data_warnings(plan.design.input, dark)
    assert ("transparent" in black, "b/phone.HEIC" in skipped) == (True, True)

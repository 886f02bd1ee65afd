"""The bundled sample, .npz files and class folders."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from d2fab.data.datasets import Split, Summary, describe_dataset, load_dataset
from d2fab.data.splits import hold_out_a_fifth
from d2fab.errors import InputError

PICTURES = np.arange(4 * 2 * 3, dtype=np.uint8).reshape(4, 2, 3) * 10
GIVEN_SPLIT = {"x_train": PICTURES, "y_train": [7, 3, 3, 10], "x_test": PICTURES[:2], "y_test": [10, 3]}


def save_npz(folder, **arrays):
    np.savez(folder / "set.npz", **arrays)
    return str(folder / "set.npz")


def save_pictures(folder, greys, size=(6, 4)):
    for name, grey in greys.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, grey).save(folder / name)
    return str(folder)


def test_importing_loads_no_slow_library():
    code = (
        "import sys, d2fab.data.datasets, d2fab.design.materials;"
        "print([name for name in ('torch', 'pooch', 'PIL', 'yaml') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_bundled_sample_is_balanced_interleaved_and_disjoint():
    dataset = load_dataset("mnist-5k")
    assert describe_dataset("mnist-5k") == Summary(tuple("0123456789"), (28, 28))
    assert dataset.classes == tuple("0123456789")
    for split, count in ((dataset.train, 4000), (dataset.test, 1000)):
        assert (len(split), split.pictures.shape, split.pictures.dtype) == (count, (count, 28, 28), np.uint8)
        assert split.pictures.flags.writeable
        np.testing.assert_array_equal(split.labels, np.arange(count, dtype=np.int64) % 10, strict=True)
    assert not set(map(bytes, dataset.train.pictures)) & set(map(bytes, dataset.test.pictures))


def test_the_bundled_labels_belong_to_their_pictures():
    dataset = load_dataset("mnist-5k")
    means = dataset.train.pictures.reshape(400, 10, 784).mean(axis=0)
    distances = (means**2).sum(axis=1) - dataset.test.pictures.reshape(1000, 784) @ (2 * means.T)
    assert (distances.argmin(axis=1) == dataset.test.labels).mean() > 0.75


def test_an_npz_keeps_its_split_and_numbers_its_classes(tmp_path):
    source = save_npz(tmp_path, **GIVEN_SPLIT)
    dataset = load_dataset(source)
    assert describe_dataset(source) == Summary(dataset.classes, (2, 3)) == Summary(("3", "7", "10"), (2, 3))
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([1, 0, 0, 2], [2, 0])
    np.testing.assert_array_equal(dataset.train.pictures, PICTURES, strict=True)


@pytest.mark.parametrize(
    "pictures",
    [PICTURES / 255, PICTURES.astype(int), PICTURES[..., None], np.stack([PICTURES] * 3, axis=-1)],
    ids=["0 to 1", "int64", "one channel", "colour"],
)
def test_npz_pictures_become_grey_bytes(tmp_path, pictures):
    dataset = load_dataset(save_npz(tmp_path, **GIVEN_SPLIT | {"x_train": pictures, "x_test": pictures[:2]}))
    np.testing.assert_array_equal(dataset.train.pictures, PICTURES, strict=True)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["no", "yes", "no", "yes"], ("no", "yes")),
        ([[-1.0], [1.0], [-1.0], [1.0]], ("-1", "1")),
        ([False, True, False, True], ("0", "1")),
    ],
)
def test_an_unsplit_npz_is_split_by_class(tmp_path, labels, classes):
    dataset = load_dataset(save_npz(tmp_path, images=PICTURES, labels=labels))
    assert (dataset.classes, dataset.test.labels.tolist()) == (classes, [0, 1])
    np.testing.assert_array_equal(dataset.test.pictures, PICTURES[2:])


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"x_train": np.array([None] * 4)}, "not Python objects"),
        ({"x_train": PICTURES.reshape(4, 6)}, r"x_train has shape \(4, 6\)"),
        ({"x_test": PICTURES[:2] - 0.5}, "x_test must hold numbers from 0"),
        ({"x_test": PICTURES[:2] * np.nan}, "x_test must hold numbers from 0"),
        ({"x_test": PICTURES[:2, :1]}, "same shape"),
        ({"y_train": np.eye(4)}, "one-hot"),
        ({"y_train": [0.5, 1, 2, 3]}, "whole number"),
        ({"y_train": [3, 3, 3, 3]}, "at least two classes"),
        ({"y_train": [3, 10]}, "4 pictures and 2 labels"),
        ({"y_test": [3, 4]}, "test label 4 has no training picture"),
        ({"y_test": ["10", "3"]}, "names in one split and numbers in the other"),
    ],
)
def test_a_bad_npz_is_named_with_its_problem(tmp_path, changes, problem):
    with pytest.raises(InputError, match=rf"set\.npz.*{problem}"):
        load_dataset(save_npz(tmp_path, **GIVEN_SPLIT | changes))


@pytest.mark.parametrize("read", [load_dataset, describe_dataset])
def test_a_path_that_is_no_data_set_is_refused(tmp_path, read):
    save_npz(tmp_path, pictures=PICTURES)
    (tmp_path / "text.npz").write_text("text")
    (tmp_path / "table.csv").write_text("1,2")
    problems = {
        "set.npz": "Name them x_train",
        "text.npz": "cannot be read",
        "table.csv": "not a data set",
        "absent": "does not exist.*mnist-5k",
    }
    for name, problem in problems.items():
        with pytest.raises(InputError, match=f"{name}.*{problem}"):
            read(str(tmp_path / name))


@given(st.lists(st.integers(2, 40), min_size=2, max_size=6), st.randoms(use_true_random=False))
def test_holding_out_takes_a_fifth_of_each_class_and_loses_nothing(counts, random):
    labels = np.repeat(np.arange(len(counts)), counts)
    random.shuffle(labels)
    numbered = np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1)
    dataset = hold_out_a_fifth(Path("set"), tuple("abcdef"[: len(counts)]), Split(numbered, labels))
    train, test = dataset.train.pictures.ravel(), dataset.test.pictures.ravel()
    assert sorted([*train, *test]) == list(range(len(labels)))
    assert (labels[train] == dataset.train.labels).all() and (labels[test] == dataset.test.labels).all()
    held_out = np.bincount(dataset.test.labels, minlength=len(counts))
    assert held_out.min() >= 1 and np.abs(held_out - np.array(counts) / 5).max() < 1


def test_class_folders_are_split_and_interleaved_and_stray_files_skipped(tmp_path):
    greys = {f"{name}/{number}.PNG": base + number for name, base in (("10", 100), ("9", 90)) for number in range(5)}
    source = save_pictures(tmp_path, greys | {".thumbnails/a.png": 0, "9/._0.png": 0})
    (tmp_path / "9" / "Thumbs.db").write_text("")
    (tmp_path / "README").write_text("")
    dataset = load_dataset(source)
    assert describe_dataset(source) == Summary(dataset.classes, (4, 6)) == Summary(("9", "10"), (4, 6))
    assert dataset.train.pictures[:, 0, 0].tolist() == [90, 100, 92, 102, 93, 103, 94, 104]
    assert dataset.train.labels.tolist() == [0, 1] * 4
    assert dataset.test.pictures[:, 0, 0].tolist() == [91, 101]


def test_train_and_test_folders_are_kept_and_fitted_to_the_first_picture(tmp_path):
    save_pictures(tmp_path, {"train/cat/a.png": 1, "train/dog/a.bmp": 2}, size=(512, 128))
    dataset = load_dataset(save_pictures(tmp_path, {"test/dog/a.png": 3}, size=(8, 2)))
    assert (dataset.classes, dataset.train.labels.tolist(), dataset.test.labels.tolist()) == (
        ("cat", "dog"),
        [0, 1],
        [1],
    )
    np.testing.assert_array_equal(dataset.test.pictures, np.full((1, 64, 256), 3))


def test_a_class_may_be_called_train(tmp_path):
    assert describe_dataset(save_pictures(tmp_path, {"bus/a.png": 0, "train/a.png": 0})).classes == ("bus", "train")


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (["a.png"], "0 class folder"),
        (["cat/a.png", "dog/deeper/a.png"], "dog holds no pictures"),
        (["cat/a.png", "cat/b.png", "dog/a.png"], "'dog' has only one picture"),
        (["train/cat/a.png", "spare/cat/a.png"], "has train/ but no test/"),
        (["train/cat/a.png", "train/dog/a.png", "test/a.png"], "test holds no class folders"),
        (["train/cat/a.png", "train/dog/a.png", "test/fox/a.png"], "fox has no folder of the same name"),
    ],
)
def test_a_bad_layout_of_folders_is_explained(tmp_path, names, problem):
    with pytest.raises(InputError, match=problem):
        load_dataset(save_pictures(tmp_path, dict.fromkeys(names, 0)))


def test_a_damaged_picture_stops_loading_but_not_describing(tmp_path):
    source = save_pictures(tmp_path, dict.fromkeys(["cat/a.png", "cat/b.png", "dog/a.png"], 0))
    (tmp_path / "dog" / "b.png").write_text("text")
    assert describe_dataset(source).classes == ("cat", "dog")
    with pytest.raises(InputError, match=r"b\.png cannot be read as a picture"):
        load_dataset(source)

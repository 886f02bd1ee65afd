"""Named data sets and IDX folders, with small stand-ins served from loopback."""

import gzip
import hashlib
import io
import re
import socket
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from helpers import idx_content

from d2fab.data import cifar, download, idx, published
from d2fab.data.datasets import Summary, describe_dataset, load_dataset
from d2fab.data.published import PUBLISHED
from d2fab.errors import InputError

PICTURES = np.random.default_rng(0).integers(0, 256, (9, 4, 5), dtype=np.uint8)
LABELS = np.array([1, 2, 3, 3, 2, 1, 3, 1, 2], np.uint8)
CONTENTS = [idx_content(array) for array in (PICTURES[:6], LABELS[:6], PICTURES[6:], LABELS[6:])]
PACKED = [gzip.compress(content, mtime=0) for content in CONTENTS]
UNPACKED_NAMES = [name.removesuffix(".gz") for name in idx.FILES]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """An empty data folder, and no mirror but those that a test names."""
    monkeypatch.setenv("D2FAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, entry in PUBLISHED.items():
        monkeypatch.setitem(PUBLISHED, name, replace(entry, mirrors=()))
    PUBLISHED["mnist"] = replace(
        PUBLISHED["mnist"],
        md5=tuple(hashlib.md5(packed).hexdigest() for packed in PACKED),
        content_sha256=tuple(hashlib.sha256(content).hexdigest() for content in CONTENTS),
    )
    return tmp_path / "data"


@pytest.fixture
def url(tmp_path):
    """Serves tmp_path, where good/ is a sound mirror of the stand-in for MNIST."""
    write(tmp_path / "good", idx.FILES, PACKED)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def use_mirrors(name, *mirrors, **changes):
    PUBLISHED[name] = replace(PUBLISHED[name], mirrors=mirrors, **changes)


def write(folder, names, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in zip(names, contents, strict=True):
        (folder / name).write_bytes(content)
    return folder


def assert_is_the_stand_in(dataset):
    np.testing.assert_array_equal(dataset.train.pictures, PICTURES[:6], strict=True)
    np.testing.assert_array_equal(dataset.test.pictures, PICTURES[6:], strict=True)
    np.testing.assert_array_equal(dataset.test.labels, np.array([2, 0, 1], np.int64), strict=True)
    assert dataset.train.pictures.flags.writeable


def test_a_download_passes_over_bad_mirrors_and_is_kept(tmp_path, url):
    write(tmp_path / "wrong", idx.FILES, [b"<html>"] * 4)
    use_mirrors("mnist", f"{url}/absent/", f"{url}/wrong/", f"{url}/good/")
    assert_is_the_stand_in(load_dataset("mnist"))
    use_mirrors("mnist")
    assert_is_the_stand_in(load_dataset("mnist"))


def test_only_missing_files_are_downloaded(root, url):
    own = gzip.compress(CONTENTS[0], mtime=1)
    folder = write(root / "mnist", [idx.FILES[0], UNPACKED_NAMES[1]], [own, CONTENTS[1]])
    use_mirrors("mnist", f"{url}/good/")
    assert_is_the_stand_in(load_dataset("mnist"))
    assert (folder / idx.FILES[0]).read_bytes() == own
    assert not (folder / idx.FILES[1]).exists()


def test_a_failed_download_says_what_to_put_where(tmp_path, root, url):
    folder = write(root / "mnist", idx.FILES[:1], PACKED[:1])
    write(tmp_path / "wrong", idx.FILES, [b"<html>"] * 4)
    use_mirrors("mnist", f"{url}/absent/", f"{url}/wrong/")
    with pytest.raises(InputError) as raised:
        load_dataset("mnist")
    for fact in (str(folder), *idx.FILES[1:], f"{url}/absent/ (HTTP status 404)", "wrong checksum"):
        assert fact in str(raised.value)
    assert idx.FILES[0] not in str(raised.value)
    assert [path.name for path in folder.iterdir()] == [idx.FILES[0]]


def test_a_silent_mirror_times_out(monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_mirrors("mnist", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        with pytest.raises(InputError, match="Timeout"):
            load_dataset("mnist")


def test_a_folder_that_cannot_be_made_is_reported(root, url):
    root.write_text("a file where the folder should be")
    use_mirrors("mnist", f"{url}/good/")
    with pytest.raises(InputError, match=re.escape(f"Put these files in {root / 'mnist'}")):
        load_dataset("mnist")


def test_the_cache_folder_is_the_default(tmp_path, monkeypatch):
    monkeypatch.delenv("D2FAB_DATA")
    monkeypatch.setattr(published.platformdirs, "user_cache_dir", lambda app: str(tmp_path / app))
    write(tmp_path / "d2fab" / "mnist", UNPACKED_NAMES, CONTENTS)
    assert_is_the_stand_in(load_dataset("mnist"))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (PACKED[0][:-20], "cannot be read"),
        (b"<html>", "cannot be read"),
        (b"", "not an IDX file"),
        (PACKED[1], "not an IDX file"),
        (gzip.compress(CONTENTS[0][:-1]), "header promises 120"),
        (gzip.compress(CONTENTS[0][:16] + bytes(120)), "differs from the published"),
    ],
    ids=["truncated", "web page", "empty", "labels", "short", "other pictures"],
)
def test_a_bad_copy_is_named_and_left_alone(root, url, content, problem):
    folder = write(root / "mnist", idx.FILES, [content, *PACKED[1:]])
    use_mirrors("mnist", f"{url}/good/")
    with pytest.raises(InputError, match=f"{idx.FILES[0]}.*{problem}.*Replace it"):
        load_dataset("mnist")
    assert (folder / idx.FILES[0]).read_bytes() == content


@pytest.mark.parametrize(
    ("name", "last", "side"), [("mnist", "9", 28), ("fashion-mnist", "Ankle boot", 28), ("cifar10", "truck", 32)]
)
def test_named_sets_are_described_without_their_files(root, name, last, side):
    summary = describe_dataset(name)
    assert (summary.classes[9:], summary.picture_shape) == ((last,), (side, side))
    assert not root.exists()


def test_a_folder_of_idx_files_loads_by_path(tmp_path):
    source = str(write(tmp_path / "letters", idx.FILES, PACKED))
    assert_is_the_stand_in(load_dataset(source))
    assert describe_dataset(source) == Summary(("1", "2", "3"), (4, 5))


def test_a_missing_idx_file_is_named(tmp_path):
    with pytest.raises(InputError, match=f"lacks {idx.FILES[3]}"):
        describe_dataset(str(write(tmp_path / "letters", idx.FILES[:3], PACKED[:3])))


def cifar_batches():
    """Batch k has two pictures of class k, with one red, one green and one blue pixel down the second column."""
    planes = np.zeros((3, 32, 32), np.uint8)
    planes[[0, 1, 2], [0, 1, 2], 1] = 255
    names = [f"data_batch_{number}.bin" for number in range(1, 6)] + ["test_batch.bin"]
    return {name: (bytes([label]) + planes.tobytes()) * 2 for label, name in enumerate(names)}


def cifar_archive(batches):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, batch in batches.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(batch)
            archive.addfile(member, io.BytesIO(batch))
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["download", "tar", "folder"])
def test_cifar_comes_upright_and_grey(tmp_path, root, url, form):
    batches = cifar_batches()
    archive = cifar_archive(batches)
    if form == "download":
        write(tmp_path / "good", [cifar.ARCHIVE], [archive])
        use_mirrors("cifar10", f"{url}/good/", md5=hashlib.md5(archive).hexdigest())
    elif form == "tar":
        write(root / "cifar10", ["cifar-10-binary.tar"], [gzip.decompress(archive)])
    else:
        write(root / "cifar10" / "cifar-10-batches-bin", batches, batches.values())
    dataset = load_dataset("cifar10")
    assert dataset.train.labels.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert dataset.test.labels.tolist() == [5, 5]
    expected = np.zeros((10, 32, 32), np.uint8)
    expected[:, :3, 1] = 76, 150, 29
    np.testing.assert_array_equal(dataset.train.pictures, expected, strict=True)


def test_cifar_can_keep_its_colours(root):
    batches = cifar_batches()
    write(root / "cifar10" / "cifar-10-batches-bin", batches, batches.values())
    pictures = load_dataset("cifar10", colour=True).test.pictures
    assert pictures.shape == (2, 32, 32, 3)
    assert pictures[0, :3, 1].tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]


@pytest.mark.parametrize(
    ("archive", "problem"),
    [
        (cifar_archive(cifar_batches())[:-4], "cannot be read"),
        (gzip.compress(b"no tar"), "not the whole binary version"),
        (cifar_archive({"data_batch_1": b"a pickle"}), "not the whole binary version"),
        (cifar_archive(cifar_batches() | {"test_batch.bin": bytes(3073)}), "test_batch.bin is cut short"),
        (cifar_archive(cifar_batches() | {"test_batch.bin": b"\x50" * 6146}), "labels above 9"),
    ],
    ids=["truncated", "no tar", "python version", "short batch", "bad label"],
)
def test_a_bad_cifar_archive_is_named(root, archive, problem):
    write(root / "cifar10", [cifar.ARCHIVE], [archive])
    with pytest.raises(InputError, match=f"{cifar.ARCHIVE}.*{problem}.*Replace it"):
        load_dataset("cifar10")

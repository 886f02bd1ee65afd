"""The data sets that are known by name and downloaded on first use."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from d2fab.data import cifar, idx
from d2fab.data.download import download
from d2fab.data.splits import Dataset, Request, Summary


@dataclass(frozen=True)
class PublishedIdx:
    """A published data set in four IDX files, as MNIST is."""

    summary: Summary
    mirrors: tuple[str, ...]
    md5: tuple[str, ...]  # of the published files, in the order of idx.FILES
    content_sha256: tuple[str, ...]  # of the same files unpacked: a user's copy may have been compressed anew

    def is_in(self, folder: Path) -> bool:
        """Tell whether `folder` has all the files."""
        return set(idx.FILES) <= set(idx.mnist_files(folder))

    def load(self, folder: Path, colour: bool = False) -> Dataset:
        """Read the data set from `folder`, after downloading any file that is missing there."""
        present = idx.mnist_files(folder)
        files = zip(idx.FILES, self.md5, strict=True)
        download(folder, {name: md5 for name, md5 in files if name not in present}, self.mirrors)
        numbered = idx.reader(folder, idx.mnist_files(folder), self.content_sha256).load(Request(colour=colour))
        return Dataset(self.summary.classes, numbered.train, numbered.test)


@dataclass(frozen=True)
class PublishedCifar:
    """CIFAR-10, which is published as one archive."""

    summary: Summary
    mirrors: tuple[str, ...]
    md5: str

    def is_in(self, folder: Path) -> bool:
        """Tell whether `folder` has the archive, or its content."""
        return cifar.find_cifar(folder) is not None

    def load(self, folder: Path, colour: bool = False) -> Dataset:
        """Read the data set from `folder`, after downloading it if it is missing there."""
        path = cifar.find_cifar(folder)
        if path is None:
            download(folder, {cifar.ARCHIVE: self.md5}, self.mirrors)
            path = folder / cifar.ARCHIVE
        return Dataset(self.summary.classes, *cifar.load_cifar(path, colour))


_GARMENTS = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")

PUBLISHED: dict[str, PublishedIdx | PublishedCifar] = {
    "mnist": PublishedIdx(
        Summary(tuple("0123456789"), (28, 28)),
        mirrors=(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        md5=(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        content_sha256=(
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion-mnist": PublishedIdx(
        Summary(_GARMENTS, (28, 28)),
        mirrors=("https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",),
        md5=(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        content_sha256=(
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
    "cifar10": PublishedCifar(
        Summary(cifar.CLASSES, (32, 32)),
        mirrors=("https://www.cs.toronto.edu/~kriz/",),
        md5="c32a1d4ab5d03f1284b67883e8d87530",
    ),
}


def folder_of(name: str) -> Path:
    """Return the folder of a published data set, which is under D2FAB_DATA or else in the user's cache."""
    root = os.environ.get("D2FAB_DATA") or platformdirs.user_cache_dir("d2fab")
    return Path(root).expanduser().absolute() / name

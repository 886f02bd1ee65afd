"""Changing a build folder so that a failure, a kill or a second process cannot damage it.

New files are written to `.work/staged`. Renaming that to `.work/ready` commits them, and they then move into place.
Whoever opens the folder next finishes a move that was cut short. Files that d2fab did not write are never touched.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from rich import filesize

from d2fab.bench.files import FOLDER as BENCH_FOLDER
from d2fab.compiler.manifest import MANIFEST, Manifest, read_manifest
from d2fab.errors import InputError
from d2fab.runtime.saving import claim, replacing

SOLVES_PREFIX = "maxwell-"  # of the files in the work folder that note solves of Maxwell's equations
_WORK = ".work"
_FORMS = ("stl/coupon.csv",)  # written blank, for the user to fill in


class _Finished(BaseModel):
    sha256: str
    seconds: dict[str, float]
    figures: dict[str, Any]
    files: list[str]


_STAGES = TypeAdapter(dict[str, _Finished])


def sha256(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_export(name: str) -> bool:
    """Tell whether a build's file is one that parts are made from. A form to fill in is not, and nor is bench/."""
    return "/" in name and name not in _FORMS and not name.startswith(f"{BENCH_FOLDER}/")


def lack_of_room(folder: Path, size: int) -> str | None:
    """Say why a build of `size` bytes does not fit in this folder, which need not exist yet. None means it fits."""
    nearest = next(filter(os.path.exists, [folder.absolute(), *folder.absolute().parents]))
    reusable = sum(path.stat().st_size for path in _files(folder / _WORK))
    free = shutil.disk_usage(nearest).free + reusable
    if free >= size:
        return None
    return (
        f"{folder}: the build may need {filesize.decimal(size)}, and the disk has {filesize.decimal(free)} free; "
        f"make room for {filesize.decimal(size - free)} more, choose another --out, "
        "or name fewer formats under [export]"
    )


class Workspace:
    """The right to change one build folder, which `workspace` gives.

    Attributes:
        folder: The build folder.
        work: Its hidden folder for checkpoints, and for all else that is not yet part of the build.
        staged: Where new files are written, under the names that they will have in the build.
        salvaged: The files of stages that were finished before a failure, which the next run may use.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / _WORK
        self.staged = self.work / "staged"
        self.salvaged = self.work / "salvaged"
        self._ready = self.work / "ready"
        self._finished = self.work / "finished.json"

    @property
    def is_half_published(self) -> bool:
        """Whether a new build has been committed, but its files have not all moved into place."""
        return (self._ready / MANIFEST).exists()

    def claim(self, names: Iterable[str], renew_forms: bool = False) -> None:
        """Refuse, before any work, to write over a file that no earlier build here lists as its own.

        A form that has been filled in is refused too, unless `renew_forms` lets it be set aside like any other edit.
        """
        listed = self._listed(self.folder)
        ours = {MANIFEST, *listed}
        for name in names:
            path = self.folder / name
            is_guarded_form = name in _FORMS and not renew_forms
            if is_guarded_form and name in listed and path.is_file() and sha256(path) != listed[name]:
                raise InputError(f"{path} has been filled in, and would be replaced; move it away first")
            if path.parent.is_dir() and path.parent.stat().st_dev != self.work.stat().st_dev:
                raise InputError(
                    f"{path.parent} is on another disk, so a build cannot move into it; link the whole build"
                )
            in_the_way = path.parent if path.parent.is_file() else path
            if in_the_way.is_dir() or (os.path.lexists(in_the_way) and name not in ours):
                raise InputError(
                    f"{in_the_way} is not listed in a build's {MANIFEST}, so it may be yours; "
                    "move it away, or choose another --out"
                )

    def altered(self, hashes: dict[str, str]) -> list[str]:
        """Return those of the earlier build's files that are missing or changed, and not about to be replaced."""
        paths = {name: self.folder / name for name in hashes if not (self.staged / name).exists()}
        return [name for name, path in paths.items() if not path.is_file() or sha256(path) != hashes[name]]

    def staged_names(self) -> list[str]:
        """Return the name that each staged file will have in the build."""
        return [path.relative_to(self.staged).as_posix() for path in _files(self.staged)]

    def require_room(self, size: int) -> None:
        """Refuse to go on if the disk has no room for a build of `size` bytes."""
        if problem := lack_of_room(self.folder, size):
            raise InputError(problem)

    def finished(self) -> dict[str, Any]:
        """Return what `note_finished` has noted of builds that were never published, by stage."""
        try:
            return _STAGES.dump_python(_STAGES.validate_json(self._finished.read_bytes()))
        except (OSError, ValueError):
            return {}

    def note_finished(self, stage: str, files: Iterable[str], entry: dict[str, Any]) -> None:
        """Note that a stage is done, so that its staged `files` outlive a later failure."""
        stages = self.finished() | {stage: entry | {"files": list(files)}}
        with replacing(self._finished) as file:
            file.write(json.dumps(stages).encode())

    def clear_staged(self) -> None:
        """Remove the staged files. Those of finished stages are moved to `salvaged` first."""
        keep = {name for entry in self.finished().values() for name in entry["files"]}
        for name in keep.intersection(self.staged_names()):
            with suppress(OSError):  # its stage is then done again
                (self.salvaged / name).parent.mkdir(parents=True, exist_ok=True)
                (self.staged / name).replace(self.salvaged / name)
        shutil.rmtree(self.staged, ignore_errors=True)

    def forget_progress(self, checkpoint: Path) -> None:
        """Remove the finished stages and this checkpoint, with its relatives. Other designs' checkpoints stay."""
        shutil.rmtree(self.salvaged, ignore_errors=True)
        for path in [self._finished, *self.work.glob(f"{checkpoint.stem}*")]:
            path.unlink(missing_ok=True)

    def set_edits_aside(self) -> Iterator[Path]:
        """Copy each of the build's files that has changed and is about to be replaced, and yield the copy's path."""
        listed = self._listed(self.folder)
        for name in listed.keys() & self.staged_names():
            path = self.folder / name
            if path.is_file() and sha256(path) not in (listed[name], sha256(self.staged / name)):
                yield self.set_aside(name)

    def set_aside(self, name: str) -> Path:
        """Copy one of the build's files. The copy is named for its content, so it replaces no other."""
        path = self.folder / name
        copy = path.with_name(f"{path.name}.edited-{sha256(path)[:8]}")
        if not copy.exists():
            with path.open("rb") as original, replacing(copy) as file:
                shutil.copyfileobj(original, file)
        return copy

    def retiring(self, kept: Iterable[str]) -> list[str]:
        """Return the earlier build's files that publishing will remove. A file that the user has changed stays."""
        return self._unchanged_files(except_for={*kept, *self.staged_names()})

    def publish(self, manifest: Manifest, kept: dict[str, str]) -> None:
        """Make the staged files, and the `kept` ones of the earlier build with their hashes, the folder's build."""
        staged = {name: sha256(self.staged / name) for name in self.staged_names()}
        listed = manifest.model_copy(update={"files": dict(sorted((kept | staged).items()))})
        (self.staged / MANIFEST).write_text(json.dumps(listed.model_dump(), indent=2) + "\n", "utf-8", newline="\n")
        for path in _files(self.staged):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        self.staged.rename(self._ready)
        self.finish_publishing()
        for path in self.work.glob(f"{SOLVES_PREFIX}*"):
            path.unlink(missing_ok=True)

    def finish_publishing(self) -> None:
        """Move committed files into place, and remove the unchanged files that only the earlier build had.

        It is safe to repeat. The manifest moves last, so until then the old one says which files to remove.
        """
        if self.is_half_published:
            for name in self._unchanged_files(except_for=self._listed(self._ready)):
                path = self.folder / name
                path.unlink()
                with suppress(OSError):  # still in use
                    path.parent.rmdir()
            for path in sorted(_files(self._ready), key=lambda path: path.name == MANIFEST):
                target = self.folder / path.relative_to(self._ready)
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
        shutil.rmtree(self._ready, ignore_errors=True)

    def _unchanged_files(self, except_for: Iterable[str]) -> list[str]:
        listed = self._listed(self.folder)
        paths = {name: self.folder / name for name in sorted(listed.keys() - except_for)}
        return [name for name, path in paths.items() if path.is_file() and sha256(path) == listed[name]]

    @staticmethod
    def _listed(folder: Path) -> dict[str, str]:
        return read_manifest(folder).files if (folder / MANIFEST).exists() else {}


@contextmanager
def workspace(folder: Path) -> Iterator[Workspace]:
    """Lock a build folder for the `with` block, and give its workspace with nothing staged.

    Checkpoints and finished stages survive in `work`. Everything else there is cleared away at the end.
    """
    space = Workspace(folder)
    lock = claim(folder, Path(_WORK, "lock"))
    try:
        space.finish_publishing()
        space.clear_staged()
        space.staged.mkdir()
        yield space
    except OSError as error:
        state = "the new files are not all in place" if space.is_half_published else "the earlier files are whole"
        raise InputError(f"{folder}: {error}; {state}: mend this and run the command again") from None
    finally:
        space.clear_staged()
        with suppress(OSError):  # Windows cannot delete a lock that is held; a checkpoint keeps the folder
            Path(lock.lock_file).unlink()
            space.work.rmdir()
        lock.release()


def recover(folder: Path) -> None:
    """Finish a move that was cut short. Otherwise nothing is written, so read-only builds open."""
    if Workspace(folder).is_half_published:
        with workspace(folder):
            pass


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]

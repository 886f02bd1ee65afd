"""Fetch the files of a published data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from d2fab.errors import InputError

TIMEOUT_SECONDS = 10.0


def download(folder: Path, md5_of_missing: Mapping[str, str], mirrors: Sequence[str]) -> None:
    """Put the missing files into `folder`, or tell the user how to."""
    missing = dict(md5_of_missing)
    failures = {}
    for mirror in mirrors:
        try:
            for name in list(missing):
                _retrieve(mirror + name, missing[name], folder / name)
                del missing[name]
        except OSError as error:  # the errors of requests are OSErrors too
            failures[mirror] = _reason(error)
        except ValueError:
            failures[mirror] = "sent a file with the wrong checksum"
    if missing:
        raise InputError(
            f"A data set could not be downloaded. Put these files in {folder}:\n"
            + "".join(f"  {name}\n" for name in missing)
            + "They come from:\n"
            + "".join(f"  {mirror} ({reason})\n" for mirror, reason in failures.items())
            + f"Or set D2FAB_DATA to a folder that has them in {folder.name}/. "
            + 'The data set "mnist-5k" needs no download.'
        )


def _retrieve(url: str, md5: str, path: Path) -> None:
    import pooch

    # pooch moves a file into place only once it is whole and its checksum is right.
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    pooch.retrieve(url, f"md5:{md5}", fname=path.name, path=path.parent, downloader=downloader)


def _reason(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP status {response.status_code}"
    return error.strerror or type(error).__name__

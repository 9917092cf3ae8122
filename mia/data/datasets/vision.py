"""MNIST and CIFAR through torchvision: training records, then test records.

torchvision opens CIFAR's pickled files only after they match the published checksums.
"""

import socket
import tempfile
from http.client import HTTPException
from pathlib import Path

import numpy as np
lazy from torchvision import datasets
lazy from torchvision.datasets.utils import check_integrity, extract_archive

from mia.data.datasets.custom_arrays import move_channels_last
from mia.errors import InputError

# The extraction directory under torchvision's root, by the name of its data set class.
_EXTRACTED_DIRECTORIES = {
    "MNIST": "MNIST/raw",
    "CIFAR10": "cifar-10-batches-py",
    "CIFAR100": "cifar-100-python",
}
_TIMEOUT_SECONDS = 30


def list_files(class_name: str, directory: Path) -> list[Path]:
    """Return the files in `directory` that `read_dataset` may use for `class_name`."""
    extracted_directory = directory / _EXTRACTED_DIRECTORIES[class_name]
    paths = (
        extracted_directory.iterdir() if extracted_directory.is_dir() else directory.glob("*.gz")
    )
    return sorted(path for path in paths if path.is_file())


def download_dataset(class_name: str, root: Path) -> Path:
    """Download the data set `class_name` into the torchvision directory `root`. Return `root`."""
    # torchvision sets no timeout, so dropped packets would block the run indefinitely.
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)
    try:
        for train in (True, False):
            getattr(datasets, class_name)(root, train=train, download=True)
        return root
    except (OSError, RuntimeError, HTTPException) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{class_name} could not be downloaded ({cause}). {_format_download_advice(class_name)}"
        ) from error
    finally:
        socket.setdefaulttimeout(previous_timeout)


def read_dataset(class_name: str, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return images (records, height, width, channels) and class indices (records,).

    `class_name` names a torchvision class. `path` is a torchvision root directory, a directory with
    the published archives, or CIFAR's archive.
    """
    if (path / _EXTRACTED_DIRECTORIES[class_name]).is_dir():
        try:
            return _load_dataset(class_name, path)
        except (OSError, RuntimeError, ValueError, AssertionError, KeyError) as error:
            raise InputError(
                f"{path / _EXTRACTED_DIRECTORIES[class_name]}: is incomplete or corrupt. "
                + _format_download_advice(class_name)
            ) from error
    with tempfile.TemporaryDirectory() as root:
        _extract_archives(class_name, path, Path(root))
        return _load_dataset(class_name, Path(root))


def _extract_archives(class_name: str, path: Path, root: Path) -> None:
    destination = root / _EXTRACTED_DIRECTORIES[class_name] if class_name == "MNIST" else root
    destination.mkdir(parents=True, exist_ok=True)
    for url, md5 in _list_archives(class_name):
        archive = path / url.rpartition("/")[2] if path.is_dir() else path
        if not check_integrity(archive, md5):
            cause = "is not the published archive" if archive.exists() else "no such file"
            raise InputError(f"{archive}: {cause}. {_format_download_advice(class_name)}")
        extract_archive(archive, destination)


def _list_archives(class_name: str) -> list[tuple[str, str]]:
    """Return the URL and MD5 of each published archive of `class_name`."""
    dataset = getattr(datasets, class_name)
    if class_name == "MNIST":
        return [(dataset.mirrors[0] + file, md5) for file, md5 in dataset.resources]
    return [(dataset.url, dataset.tgz_md5)]


def _format_download_advice(class_name: str) -> str:
    urls = ", ".join(url for url, _ in _list_archives(class_name))
    return (
        f"Fetch {urls} into a directory and pass it with data=PATH. A torchvision root directory "
        "or an .npz file with 'x' and 'y' works too."
    )


def _load_dataset(class_name: str, root: Path) -> tuple[np.ndarray, np.ndarray]:
    dataset = getattr(datasets, class_name)
    parts = [dataset(root, train=train) for train in (True, False)]
    x = np.concatenate([part.data for part in parts])
    y = np.concatenate([part.targets for part in parts])
    return np.ascontiguousarray(move_channels_last(x)), y.astype(np.int64)

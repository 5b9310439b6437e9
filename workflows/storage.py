"""A project's files, on a disk or in an object store."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from uuid import uuid4

from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem
from pyarrow import NativeFile, fs

from gtmn.data.files import absolute, locate
from gtmn.errors import UserError


@dataclass(frozen=True)
class Place:
    """A file or a folder. Arrow's file systems are the ones that Ray Data and Ray Train take."""

    system: fs.FileSystem
    path: str
    scheme: str = ""  # such as s3://

    @classmethod
    def of(cls, location: str | Path) -> Self:
        location = absolute(str(location))
        try:
            system, path = locate(location)
        except (OSError, ValueError, ImportError) as error:
            raise UserError(f"cannot use {location}: {error}") from None
        if isinstance(system, LocalFileSystem):
            return cls(fs.LocalFileSystem(), path)
        if not isinstance(system, ArrowFSWrapper) or "?" in location:
            raise UserError("storage is a folder, or a URI such as s3://BUCKET/FOLDER with no query")
        return cls(system.fs, path.rstrip("/"), location.partition("//")[0] + "//")

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.scheme + self.path

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Self:
        return replace(self, path=str(PurePosixPath(self.path).parent))

    @property
    def is_local(self) -> bool:
        return not self.scheme

    def exists(self) -> bool:
        return self.system.get_file_info(self.path).type != fs.FileType.NotFound

    def children(self) -> list[Self]:
        found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [replace(self, path=path) for path in sorted(entry.path for entry in found)]

    def reader(self) -> NativeFile:
        return self.system.open_input_file(self.path)

    def writer(self) -> NativeFile:
        if self.is_local:
            self.system.create_dir(self.parent.path)
        return self.system.open_output_stream(self.path, compression=None)

    def read(self) -> bytes:
        with self.reader() as file:
            return file.read()

    def write(self, content: bytes) -> None:
        """Whole or not at all."""
        scratch = self.parent / f".{self.name}-{uuid4().hex[:6]}" if self.is_local else self
        with scratch.writer() as file:
            file.write(content)
        if self.is_local:
            self.system.move(scratch.path, self.path)

    def remove(self) -> None:
        with suppress(OSError):
            self.system.delete_dir(self.path)

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        """This folder on the local disk, to read."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            _copy(self, Place.of(scratch))
            yield Path(scratch)

    @contextmanager
    def filled(self) -> Iterator[Path]:
        """A local folder whose files are in this one after the block."""
        if self.is_local:
            self.system.create_dir(self.path)
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            _copy(Place.of(scratch), self)

    @contextmanager
    def building(self, seal: str) -> Iterator[Self]:
        """A scratch folder that becomes this one if the block completes. It is whole once it holds `seal`."""
        scratch = self.parent / f".{self.name}-{uuid4().hex[:6]}"
        try:
            yield scratch
            if (self / seal).exists():  # another run of the same command was faster
                return
            if self.is_local:
                self.remove()
                os.rename(scratch.path, self.path)  # noqa: PTH104
            else:  # an object store cannot rename a folder
                for name in sorted(_files(scratch), key=lambda name: name == seal):
                    self.system.copy_file((scratch / name).path, (self / name).path)
        finally:
            scratch.remove()


def _files(folder: Place) -> list[str]:
    found = folder.system.get_file_info(fs.FileSelector(folder.path, recursive=True))
    names = [PurePosixPath(entry.path).relative_to(folder.path) for entry in found if entry.is_file]
    return [str(name) for name in names if ".." not in name.parts]  # an object's key can be anything


def _copy(source: Place, target: Place) -> None:
    for name in _files(source):
        with (source / name).reader() as reader, (target / name).writer() as writer:
            writer.upload(reader)

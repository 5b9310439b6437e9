"""Files wherever they lie, and their text."""

import bz2
import contextlib
import gzip
import hashlib
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem
from pyarrow.fs import FileSystem

from gtmn.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_CHARACTERS = 1 << 24
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # Pushshift packs with --long=31
_DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".zst": lambda packed: zstd.open(packed, options=_LONG_WINDOW),
}
_URI = re.compile(r"([A-Za-z][\w+.-]+)://")
ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")


def absolute(location: str) -> str:
    """A URI stays as it is, and so do symbolic links."""
    location = re.sub(r"^(file|local)://", "", location)
    return location if _URI.match(location) else os.path.abspath(Path(location).expanduser())  # noqa: PTH100


@dataclass(frozen=True)
class File:
    """`-` is standard input."""

    path: str
    system: AbstractFileSystem = LocalFileSystem()  # noqa: RUF009 (it has no state)

    def __str__(self) -> str:
        return self.path.partition("?")[0] if _URI.match(self.path) else self.path  # a query may hold a signature

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def compression(self) -> str:
        suffix = PurePosixPath(self.name.lower()).suffix
        return suffix if suffix in _DECOMPRESSORS else ""

    @property
    def suffix(self) -> str:
        """Under any compression."""
        return PurePosixPath(self.name.lower().removesuffix(self.compression)).suffix

    @property
    def is_pipe(self) -> bool:
        """It can be read only once."""
        return self.path == "-" or (isinstance(self.system, LocalFileSystem) and Path(self.path).is_fifo())

    def _raw(self) -> IO[bytes]:
        if not isinstance(self.system, LocalFileSystem):
            return self.system.open(self.path)
        return sys.stdin.buffer if self.path == "-" else Path(self.path).open("rb")

    def size(self) -> int:
        return self.system.size(self.path) or 0

    @contextlib.contextmanager
    def open(self, decompress: bool = True) -> Iterator[IO[bytes]]:
        """What goes wrong while the block reads is reported as this file's fault."""
        try:
            with self._raw() as stream:
                yield _DECOMPRESSORS[self.compression](stream) if decompress and self.compression else stream
        except UnicodeDecodeError:
            raise UserError(f"{self} is not UTF-8 text; save it as UTF-8") from None
        except EOFError:
            raise UserError(f"{self} is truncated: the archive ends before its data does") from None
        except (OSError, zlib.error, zstd.ZstdError) as error:
            raise UserError(f"cannot read {self}: {error}") from None

    @contextlib.contextmanager
    def text(self, newline: str = "") -> Iterator[IO[str]]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline=newline)

    def lines(self, newline: str = "") -> Iterator[str]:
        """With their ends."""
        with self.text(newline) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise self.oversized(number)
                yield line

    def oversized(self, line: int) -> UserError:
        return UserError(f"{self}, line {line}: a record of over {MAX_RECORD_CHARACTERS:,} characters")

    def digest(self) -> str:
        hashed = hashlib.sha256()
        with self.open(decompress=False) as stream:
            while block := stream.read(1 << 22):
                hashed.update(block)
        return hashed.hexdigest()


def matches(location: str) -> tuple[list[File], bool]:
    """The files at a path, URI or glob, and whether they were found by looking into folders."""
    try:
        system, path = locate(location)
        if system.isfile(path):
            return [File(path, system)], False
        found = [path] if system.isdir(path) else system.glob(path)
        folders = [match for match in found if system.isdir(match)]
        files = set(found).difference(folders)
        for folder in folders:
            files |= {file for file in system.find(folder) if not re.search(r"/[._]", file[len(folder) :])}
    except UserError:
        raise
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"cannot read {File(location)}: {error}") from None
    return [File(file, system) for file in sorted(files)], bool(folders)


def locate(location: str) -> tuple[AbstractFileSystem, str]:
    """As Ray Data does: Arrow's file systems where it has one, and fsspec's otherwise."""
    if not (uri := _URI.match(location := absolute(location))):
        return LocalFileSystem(), location
    if "@" in location[uri.end() :].partition("/")[0] and not uri[1].startswith("abfs"):
        raise UserError("give credentials in the environment, not in a URI")
    if uri[1] in ARROW_SCHEMES:
        system, path = FileSystem.from_uri(location)
        return ArrowFSWrapper(system), path
    return url_to_fs(location, **({"block_size": 0} if uri[1].startswith("http") else {}))

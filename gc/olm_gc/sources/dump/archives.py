"""The files in a folder or an archive, one at a time. Nothing is unpacked to disk."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from olm_gc.files import documents
from olm_gc.model.errors import InputError

MAX_MEMBERS = 250_000
MAX_UNPACKED_BYTES = 16 * 2**30
# Past this size, an archive may unpack to at most MAX_RATIO times its own size. Logs reach about 50 times.
ALWAYS_ALLOWED_BYTES = 256 * 2**20
MAX_RATIO = 200
SUFFIXES = (".gz", ".tgz", ".bz2", ".xz", ".tar", ".zip")

_BLOCK = tarfile.BLOCKSIZE
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_UNPACK_IT = "unpack it, and pass the folder"


class Member(NamedTuple):
    """A file, which can be opened until the next one is asked for."""

    # What messages call it.
    name: str
    # Where it is in its folder or archive, with the folder's own name first. Empty for a file given by name.
    path: str
    size: int
    open: Callable[[], AbstractContextManager[Any]]


def members(path: str) -> Iterator[Member]:
    """The files in a folder or an archive. Any other file is its own only member."""
    name = documents.display_name(path)
    if path != documents.STDIN and Path(path).is_dir():
        yield from _in_folder(Path(path))
        return
    with documents.opened(path) as given:
        file = given if given.seekable() else io.BytesIO(documents.read_rest(given, name))
        head, size = file.read(_BLOCK), file.seek(0, io.SEEK_END)
        file.seek(0)
        decompress = next(
            (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        if not (decompress or head.startswith(_ZIP) or _is_tar(head)):
            yield Member(name, "", size, partial(nullcontext, file))
            return
        limits = _Limits(name, size)
        try:
            if head.startswith(_ZIP):
                yield from _in_zip(file, limits)
            else:
                yield from _in_stream(decompress(file) if decompress else file, limits)
        except _DAMAGE:
            raise limits.damaged from None


def _in_folder(folder: Path) -> Iterator[Member]:
    top = folder.resolve().name
    for file in documents.walk(folder):
        size = file.stat().st_size if file.exists() else 0
        path = f"{top}/{file.relative_to(folder).as_posix()}"
        yield Member(str(file), path, size, partial(documents.opened, file))


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and head[262:263] in (b"\0", b" ") and b"\0" in head


class _Limits:
    def __init__(self, name: str, packed_size: int) -> None:
        self.name = name
        self._most = min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, packed_size * MAX_RATIO))

    @property
    def damaged(self) -> InputError:
        return InputError(f"{self.name}: the archive is damaged or cut off; copy or download it again")

    def check(self, unpacked: int, count: int = 0) -> None:
        if count > MAX_MEMBERS:
            raise InputError(f"{self.name}: holds more than the limit of {MAX_MEMBERS:,} files; {_UNPACK_IT}")
        if unpacked > self._most:
            capped = self._most == MAX_UNPACKED_BYTES
            limit = f"{MAX_UNPACKED_BYTES >> 30} GiB" if capped else f"{MAX_RATIO} times its size"
            raise InputError(
                f"{self.name}: unpacks to more than the limit of {limit}; if you trust it, {_UNPACK_IT}"
            )

    def member(self, path: str, size: int, open_stream: Callable[[], Any]) -> Member:
        path = path.replace("\\", "/").removeprefix("./")
        return Member(f"{self.name}: {path}", path, size, partial(_Unpacking, open_stream, self))


class _Unpacking(io.RawIOBase):
    """A stream out of an archive, which stops at the size limit and reports damage in one line."""

    def __init__(self, open_stream: Callable[[], Any], limits: _Limits) -> None:
        self._open, self._limits = open_stream, limits
        self._stream: Any = None
        self._count = 0

    def read(self, size: int = -1) -> bytes:
        try:
            self._stream = self._stream or self._open()
            data: bytes = self._stream.read(size)
        except (*_DAMAGE, NotImplementedError):
            raise self._limits.damaged from None
        self._count += len(data)
        self._limits.check(self._count)
        return data


def _in_zip(file: IO[bytes], limits: _Limits) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(file)
    except NotImplementedError:
        raise limits.damaged from None
    entries = archive.infolist()
    # zipfile never returns more of a file than the size that the archive declares.
    limits.check(sum(entry.file_size for entry in entries), len(entries))
    for entry in entries:
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{limits.name}: is encrypted, or compressed in a rare way; {_UNPACK_IT}")
        if not entry.filename.endswith("/"):
            yield limits.member(entry.filename, entry.file_size, partial(archive.open, entry))


def _in_stream(file: IO[bytes], limits: _Limits) -> Iterator[Member]:
    """A tar archive, or one compressed file."""
    head = file.read(_BLOCK)
    file.seek(0)
    stream: Any = _Unpacking(lambda: file, limits)
    if not _is_tar(head):
        yield Member(limits.name, "", 0, partial(nullcontext, stream))
        return
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for count, entry in enumerate(archive, 1):
            limits.check(entry.offset_data + entry.size, count)
            if entry.isfile():
                yield limits.member(entry.name, entry.size, partial(archive.extractfile, entry))
            elif entry.issym():
                # Links are not followed. As an empty file, one that stands for a list is a failed read.
                yield limits.member(entry.name, 0, io.BytesIO)
        _check_end(archive.fileobj, limits)


def _check_end(rest: Any, limits: _Limits) -> None:
    """tarfile stops silently at a cut or a damaged header. A whole archive ends in blocks of zeros."""
    chunks = iter(partial(rest.read, documents.CHUNK_BYTES), b"")
    if {not chunk.strip(b"\0") for chunk in chunks} != {True}:
        raise limits.damaged

"""Detects damage in a result file before HDF5 parses it, because HDF5 can hang on damaged bytes."""

import hashlib
import mmap
import re
import struct
from pathlib import Path

from ..errors import InputError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_TRAILER_PREFIX = b"brian_conn sha256 "
_TRAILER_SIZE = len(_TRAILER_PREFIX) + 64
#: A version 0 superblock, as h5py writes it: the version, the address size and the file's length.
_SUPERBLOCK = struct.Struct("<8xB4xB26xQ")
_HEAP_SIGNATURE = re.compile(b"GCOL\x01\x00\x00\x00")
#: The header of a global heap object: its index and its size. A heap header is as long.
_HEAP_HEADER = struct.Struct("<H6xQ")


def make_trailer(content: memoryview) -> bytes:
    """Return the checksum to append. HDF5 ignores bytes after its end-of-file address."""
    return _TRAILER_PREFIX + hashlib.sha256(content).hexdigest().encode()


def make_damage_error(reason: object) -> InputError:
    return InputError(f"this file is cut short or damaged ({reason}).")


def verify_file(path: Path, description: str) -> None:
    """Check the trailer's checksum or, in a file without a trailer, the structure of its heaps."""
    try:
        with path.open("rb") as stream:
            header = stream.read(_SUPERBLOCK.size)
            if not _HDF5_SIGNATURE.startswith(header[: len(_HDF5_SIGNATURE)]):
                raise InputError(f"this is not {description}: it is not a netCDF-4 file.")
            if len(header) < _SUPERBLOCK.size:
                raise make_damage_error(f"it has only {len(header)} bytes")
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                _verify_content(content)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None


def _verify_content(content: mmap.mmap) -> None:
    version, address_size, hdf5_size = _SUPERBLOCK.unpack_from(content)
    trailer = content[-_TRAILER_SIZE:]
    has_trailing_bytes = (version, address_size) == (0, 8) and len(content) > hdf5_size
    if trailer.startswith(_TRAILER_PREFIX) or has_trailing_bytes:
        if trailer != make_trailer(memoryview(content)[:-_TRAILER_SIZE]):
            raise make_damage_error("its SHA-256 checksum does not match its content")
        return
    for offset in [match.start() for match in _HEAP_SIGNATURE.finditer(content)]:
        if not _is_valid_heap(content, offset):
            raise make_damage_error(f"the HDF5 global heap at byte {offset} is invalid")


def _is_valid_heap(content: mmap.mmap, offset: int) -> bool:
    """Whether its objects fill it exactly. HDF5 loops forever on a zeroed object header."""
    end = offset + int.from_bytes(content[offset + 8 : offset + 16], "little")
    offset += _HEAP_HEADER.size
    if end > len(content):
        return False
    while offset + _HEAP_HEADER.size <= end:
        index, size = _HEAP_HEADER.unpack_from(content, offset)
        if index == 0:  # the free space, which comes last and whose size includes its header
            return bool(offset + size == end)
        offset += _HEAP_HEADER.size + (size + 7) // 8 * 8
    return offset <= end

"""A dataset as one netCDF file, which xarray opens too. docs/storage.md has a result's format."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from ..errors import InputError, prefix_errors
from ..io.atomic_write import write_atomically
from .integrity import make_damage_error, make_trailer, verify_file
from .provenance import get_package_versions
from .schema import FORMAT_ATTRIBUTE, FORMAT_VERSION, get_format_version, validate_dataset

if TYPE_CHECKING:
    import xarray as xr

# netCDF forbids a slash in a name, but a swept parameter such as theta[a/b] can contain one.
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F"})


class FileFormat(NamedTuple):
    #: Completes "this is not ...".
    description: str
    #: The attribute that holds the version.
    attribute: str
    version: int


_RESULT_FORMAT = FileFormat("a result that Result.save wrote", FORMAT_ATTRIBUTE, FORMAT_VERSION)


def write_dataset(data: xr.Dataset, path: str | os.PathLike[str]) -> None:
    write_netcdf(data, path, _RESULT_FORMAT._replace(version=get_format_version(data)))


def read_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    return read_netcdf(path, _RESULT_FORMAT, validate_dataset)


def write_netcdf(data: xr.Dataset, path: str | os.PathLike[str], file_format: FileFormat) -> None:
    target = _convert_to_path(path)
    data = data.drop_encoding()
    data = data.rename({name: str(name).translate(_ESCAPES) for name in data.variables})
    versions = json.dumps(get_package_versions())
    data.attrs = {file_format.attribute: file_format.version, "versions": versions, **data.attrs}
    encoding = {  # numeric arrays get a checksum, which every netCDF reader verifies
        name: {"fletcher32": True}
        for name, variable in data.variables.items()
        if variable.dtype.kind in "fiub" and variable.ndim
    }
    with write_atomically(target) as temporary_path, temporary_path.open("wb") as stream:
        # HDF5 crashes the process when a write fails, so it writes only to memory.
        content = data.to_netcdf(engine="h5netcdf", encoding=encoding)
        stream.write(content)
        stream.write(make_trailer(content))
        stream.flush()
        os.fsync(stream.fileno())


def read_netcdf(
    path: str | os.PathLike[str],
    file_format: FileFormat,
    validate: Callable[[xr.Dataset], None] = lambda data: None,
) -> xr.Dataset:
    import xarray as xr

    source = _convert_to_path(path)
    with prefix_errors(str(path)):
        verify_file(source, file_format.description)
        try:
            with xr.open_dataset(source, engine="h5netcdf", decode_times=False) as data:
                _check_format_version(data.attrs.pop(file_format.attribute, None), file_format)
                validate(data.load())
        except InputError:
            raise
        except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
            raise make_damage_error(error) from None
    data = data.drop_encoding().rename({name: unquote(str(name)) for name in data.variables})
    text_names = [name for name, variable in data.coords.items() if variable.dtype.kind in "UT"]
    return data.assign_coords({name: data[name].variable.astype(object) for name in text_names})


def _convert_to_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file path, such as 'run.nc', but got {path!r}.")
    return Path(path).expanduser()


def _check_format_version(attribute: Any, file_format: FileFormat) -> None:
    version = np.ravel(attribute)
    if version.size != 1 or version.dtype.kind not in "iu":
        raise InputError(f"this is not {file_format.description}: it has no format version.")
    if version[0] > file_format.version:
        raise InputError(
            f"this file has format {version[0]}, and the installed brian_conn reads up to format "
            f"{file_format.version}. Upgrade brian_conn, or open the file with xarray."
        )

"""Damaged result files, with and without the checksum trailer."""

import faulthandler
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import brian_conn as bc

PATH_WITHOUT_TRAILER = Path(__file__).with_name("format_1") / "fused.nc"


@pytest.fixture(autouse=True)
def abort_on_timeout():
    """A loop inside HDF5 ignores signals, and would block the whole test run."""
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def saved_path(tmp_path):
    bc.load_result(PATH_WITHOUT_TRAILER).save(tmp_path / "run.nc")
    return tmp_path / "run.nc"


def assert_load_fails(content, path):
    path.write_bytes(content)
    with pytest.raises(bc.InputError, match=r"damaged|not a result"):
        bc.load_result(path)


def zero_bytes(content, start, stop):
    return content[:start] + bytes(len(content[start:stop])) + content[stop:]


def test_modified_attribute_raises_input_error(saved_path):
    content = saved_path.read_bytes()
    assert_load_fails(content.replace(b'"theta": 0.25', b'"theta": 0.35'), saved_path)


def test_flipped_bit_zeroed_block_or_truncation_raises_input_error(saved_path):
    content = saved_path.read_bytes()
    random_offsets = np.random.default_rng(0).integers(len(content), size=100).tolist()
    for offset in [*range(64), *range(len(content) - 100, len(content)), *random_offsets]:
        flipped = bytearray(content)
        flipped[offset] ^= 1
        assert_load_fails(flipped, saved_path)
    for start in range(0, len(content), 512):
        if any(content[start : start + 512]):
            assert_load_fails(zero_bytes(content, start, start + 512), saved_path)
    for size in (0, 20, 5000, len(content) - 1):
        assert_load_fails(content[:size], saved_path)


@pytest.mark.parametrize("start", range(2048, 6144, 512))
def test_zeroed_heap_block_without_trailer_raises_input_error(start, tmp_path):
    content = zero_bytes(PATH_WITHOUT_TRAILER.read_bytes(), start, start + 512)
    assert_load_fails(content, tmp_path / "run.nc")


def test_file_rewritten_by_xarray_or_h5py_loads(saved_path, tmp_path):
    xr.load_dataset(saved_path).sel(subject=[1]).to_netcdf(tmp_path / "part.nc")
    assert set(bc.load_result(tmp_path / "part.nc").trials["subject"]) == {1}
    with h5py.File(saved_path, "a") as file:
        file.attrs["note"] = "pilot"
    assert bc.load_result(saved_path).data.attrs["note"] == "pilot"

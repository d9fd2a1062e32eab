import pytest

from brian_conn.engines.fused import engine, kernel


@pytest.fixture(params=[1, kernel.NARROW, kernel.WIDE])
def lane_count(request, monkeypatch):
    monkeypatch.setattr(engine, "_choose_lane_count", lambda *_: request.param)

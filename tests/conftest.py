import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from inferlab.architecture.described import CACHE_VARIABLE
from inferlab.architecture.model_files import installed_catalog
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.hardware.device import open_device
from inferlab.settings import Runtime
from made_up_timings import SHAPE, write_llmservingsim

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("workflow", "servers") or item.get_closest_marker("hub"):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ[CACHE_VARIABLE] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cpu():
    return open_device(Runtime(device="cpu"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return open_device(Runtime(device=request.param, dtype="float32"))


@pytest.fixture(scope="session")
def clean_timings(tmp_path_factory):
    """Of the made-up GPU. No test may change them."""
    return read_timings(timing_files(str(write_llmservingsim(tmp_path_factory.mktemp("gpu")))), SHAPE)


@pytest.fixture(scope="session")
def catalog():
    return installed_catalog() or pytest.skip("the catalog has no wheel for this machine")

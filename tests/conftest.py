import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
# pytest imports readline, which sets this behind os.environ's back. Output to a pipe would then be wrapped.
os.environ["COLUMNS"] = ""

import pytest
from hypothesis import settings

from inferlab.architecture.model_files import installed_catalog
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.hardware.device import open_device
from inferlab.records.cache import CACHE_VARIABLE
from inferlab.settings import Runtime
from made_up_timings import SHAPE, write_llmservingsim

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SLOW_FOLDERS = ("workflow", "servers")
# The first builds the `finished` study. The others keep a second worker busy meanwhile, and time nothing.
FIRST_FILES = ["workflow/test_pipeline.py", "servers/test_vllm_start.py", "search/test_capacity.py"]


def start_with_the_longest_files(items):
    """Workers take whole files in this order. The quick ones come last, so that all workers end together."""
    tests = Path(__file__).parent
    first = {tests / name: place for place, name in enumerate(FIRST_FILES)}
    slow = {item.path for item in items if item.get_closest_marker("slow")}

    def place(item):
        is_long = item.path.parent.name in SLOW_FOLDERS
        return first.get(item.path, len(first)), not is_long, item.path not in slow

    items.sort(key=place)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in SLOW_FOLDERS or item.get_closest_marker("hub"):
            item.add_marker(pytest.mark.slow)
    start_with_the_longest_files(items)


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

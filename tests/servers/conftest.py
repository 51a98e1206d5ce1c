import asyncio

import pytest

from gguf_model import write_gguf
from real_servers import import_into_ollama


@pytest.fixture(scope="session")
def gguf_path(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf")


@pytest.fixture(scope="session")
def ollama_home(tmp_path_factory, gguf_path):
    home = tmp_path_factory.mktemp("ollama")
    asyncio.run(import_into_ollama(gguf_path, home))
    return home

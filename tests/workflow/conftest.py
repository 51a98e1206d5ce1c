import os
import shutil

import pytest
from filelock import FileLock

from tiny_study import REPORT, Study


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Built once, however many workers there are. No test may change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    study, log = Study(root / "my study"), root / "finished.log"
    with FileLock(root / "finished.lock"):
        if not log.exists():
            shutil.rmtree(study.folder, ignore_errors=True)
            log.write_text(Study.create(study.folder).run(REPORT, "--cores", "3"))
    study.log = log.read_text()
    return study


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy_to(tmp_path / "moved study")

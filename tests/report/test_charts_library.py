import hashlib
from importlib.metadata import distribution

import pytest

# Of dist/ in uplot 1.6.31, as its author publishes it on npm.
PUBLISHED = {
    "uplot.iife.min.js": "2d27e8ad3d228164525ce213f9dc716f39b4e3aee0cc773fb3491c96cf4921a2",
    "uplot.min.css": "df630c6a8d6f8eeaff264b50f73ce5b114f646ffd9a0bb74f049b0a00135fa04",
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_library_in_a_forwarded_page_is_its_authors_own_release(name):
    path = distribution("youplot").locate_file(f"youplot/vendor/{name}")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == PUBLISHED[name]

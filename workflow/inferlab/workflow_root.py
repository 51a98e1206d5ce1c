"""Where the workflow lies. A wheel carries it inside the package; a checkout has it two folders up."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
WORKFLOW_ROOT = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parents[1]

"""Writes config/README.md and the JSON Schemas from the settings: python docs/build_reference.py [FOLDER]"""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

# Reading the fields' docstrings is slow, so only this script asks for it, before any setting is defined.
BaseModel.model_config["use_attribute_docstrings"] = True

from reference.page import page  # noqa: E402
from reference.schema import schema_of  # noqa: E402

from inferlab.pipeline.config import Config  # noqa: E402
from inferlab.studies.dissect.settings import Case  # noqa: E402
from inferlab.workflow_root import WORKFLOW_ROOT  # noqa: E402

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else WORKFLOW_ROOT / "config"
    (folder / "README.md").write_text(page(), encoding="utf-8")
    for title, root in (("config", Config), ("case", Case)):
        (folder / f"{title}.schema.json").write_text(json.dumps(schema_of(root), indent=1) + "\n")

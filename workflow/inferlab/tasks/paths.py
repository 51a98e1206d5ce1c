"""Where the tables lie whose paths depend on the config."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from inferlab.settings import LOCAL

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config

MODELS = "results/models/"


def tables_in(folder: str, *tables: str) -> dict[str, str]:
    return {table: f"results/{folder}/{table}.parquet" for table in tables}


def model_slug(model: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9.-]+", "_", Path(model).name)[:40].lstrip("._-")
    return f"{readable or 'model'}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"


def model_table(model: str, part: str) -> str:
    """The table that pins a model's config, tokenizer or weights to a revision, or that describes it."""
    return f"{MODELS}{model_slug(model)}/{part}.parquet"


def profile_folder(name: str) -> str:
    """Under the results folder."""
    return "profile" if name == LOCAL else f"profiles/{name}"


def timings_tables(config: "Config", name: str, *tables: str) -> dict[str, str]:
    return tables_in(f"timings/{name}" if name in config.timings else profile_folder(name), *tables)


def name_in(folder: str, default: str = LOCAL) -> str:
    """The entry that a folder such as `profiles/NAME` belongs to. One such as `profile` is the default entry's."""
    return folder.rpartition("/")[2] if "/" in folder else default

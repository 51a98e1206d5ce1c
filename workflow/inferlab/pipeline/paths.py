"""Where the tables lie whose paths depend on the config."""

import hashlib
import re
from pathlib import Path

from inferlab.errors import InputError
from inferlab.pipeline.config import Config
from inferlab.settings import LOCAL


def model_slug(model: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9.-]+", "_", Path(model).name)[:40].lstrip("._-")
    return f"{readable or 'model'}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"


def model_table(model: str, part: str) -> str:
    """The table that pins a model's config, tokenizer or weights to a revision, or that describes it."""
    return f"results/models/{model_slug(model)}/{part}.parquet"


def model_of_slug(config: Config, slug: str) -> str:
    for model in config.models():
        if model_slug(model) == slug:
            return model
    raise InputError(f"results/models/{slug} belongs to no model of this config.")


def profile_folder(name: str) -> str:
    """Under the results folder."""
    return "profile" if name == LOCAL else f"profiles/{name}"


def timings_table(config: Config, name: str, table: str) -> str:
    folder = f"timings/{name}" if name in config.timings else profile_folder(name)
    return f"results/{folder}/{table}.parquet"


def step_check_table(name: str, table: str) -> str:
    return (
        f"results/predictor/{table}.parquet" if name == LOCAL else f"results/predictor/{name}/{table}.parquet"
    )

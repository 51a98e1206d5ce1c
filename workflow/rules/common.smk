import gc
import hashlib
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

from snakemake.io import _IOFile, flag

from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from inferlab.pipeline.freshness import Freshness
from inferlab.pipeline.paths import (
    model_of_slug,
    model_table,
    profile_folder,
    step_check_table,
    timings_table,
)
from inferlab.records.fingerprint import PACKAGE
from inferlab.records.stamp import canonical_json
from inferlab.settings import LOCAL, NAME_PATTERN
from inferlab.workflow_root import WORKFLOW_ROOT

gc.freeze()  # or collections would walk all of Snakemake's imports, again and again


@contextmanager
def one_message():
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except InputError as error:
        print(f"\ninferlab: {error}", file=sys.stderr, flush=True)
        os._exit(1)


if os.path.exists("config/config.yaml"):

    configfile: "config/config.yaml"


with one_message():
    CONFIG = load_config(config)

ENVIRONMENT = str(WORKFLOW_ROOT / "envs/environment.yaml")
FRESHNESS = Freshness(Path(".snakemake/inferlab-stamps.json"))
REPORT_FILES = ("results/report.md", "results/report/numbers.parquet", "results/report.html")
REPLAY = CONFIG.replayed
AS_TYPED = "inferlab_as_typed"


def spec(**settings):
    """Only a string param triggers a rerun reliably. A function keeps its braces from being expanded."""
    text = canonical_json(settings)
    return lambda wildcards: text


def code(script):
    return FRESHNESS.code(script)


def template_hash():
    text = "".join(file.read_text(encoding="utf-8") for file in sorted(PACKAGE.glob("report/templates/*.j2")))
    return hashlib.sha256(re.sub(r"{#.*?#}\n?", "", text, flags=re.DOTALL).encode()).hexdigest()


def user_file(path, setting):
    """A touch must not rerun anything, so the file's age is ignored and its stamped hash decides."""
    with one_message():
        if not os.path.isfile(path):
            raise InputError(f"{setting}: {path} does not exist, or is not a file.")
    return as_typed(path)


def as_typed(path):
    return flag(ancient(path), AS_TYPED)


def keep_braces_of_users_paths(file_class):
    """Snakemake takes `{x}` in any input for a wildcard, and has no way to escape it."""
    apply_wildcards = file_class.apply_wildcards
    file_class.apply_wildcards = lambda file, wildcards: (
        file if AS_TYPED in file.flags else apply_wildcards(file, wildcards)
    )


keep_braces_of_users_paths(_IOFile)


def named_entry(entries, name, setting):
    with one_message():
        if name not in entries:
            raise InputError(f"{setting} has no entry {name}. It has: {', '.join(entries) or 'none'}.")
    return entries[name]


def pinned(model, part):
    """For a job that measures or prepares a measurement, whose stamp alone says whether it must run again."""
    return ancient(model_table(model, part))


wildcard_constraints:
    case=NAME_PATTERN,
    cell=NAME_PATTERN,
    search=NAME_PATTERN,
    model=NAME_PATTERN,
    part="config|tokenizer|weights",
    plan=NAME_PATTERN,
    profile=NAME_PATTERN,
    server=NAME_PATTERN,
    setting=NAME_PATTERN,
    timings=NAME_PATTERN,

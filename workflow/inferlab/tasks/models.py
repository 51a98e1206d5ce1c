"""The tasks of models.smk."""

from typing import TYPE_CHECKING, cast

from inferlab.architecture.model_files import Part, folder_files
from inferlab.errors import InputError
from inferlab.records.key import Measuring
from inferlab.tasks.paths import MODELS, model_slug
from inferlab.tasks.task import Task, Wildcards, users_files

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config


def fetch_model(config: "Config", wildcards: Wildcards) -> Task:
    # A pin is stored like a measurement, since another revision would have every measurement taken again.
    for model in config.models():
        if model_slug(model) == wildcards["model"]:
            files = users_files("files", folder_files(model, cast(Part, wildcards["part"])))
            return files | Task({"model": model}, measuring=Measuring(method=1))
    raise InputError(f"{MODELS}{wildcards['model']} belongs to no model of this config.")


def describe_model(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def size_model(config: "Config", wildcards: Wildcards) -> Task:
    return Task()

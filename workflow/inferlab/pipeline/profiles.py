"""Named profiles, each of which is `profile` and the top-level device settings with some of them changed."""

from collections.abc import Mapping
from typing import Any

from inferlab.settings import Runtime
from inferlab.studies.profile.settings import ProfileSettings


class Profile(Runtime, ProfileSettings):
    """Another model or device to profile. Each key that is left out has its value in `profile` or at the top
    level."""

    def runtime(self) -> dict[str, Any]:
        return self.model_dump(include=set(Runtime.model_fields))


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As Snakemake merges config files: mappings merge, and all else replaces."""
    result = dict(base)
    for name, value in changes.items():
        are_mappings = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        result[name] = merged(base[name], value) if are_mappings else value
    return result

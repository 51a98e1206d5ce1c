"""A call's keywords as settings."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from inferlab.errors import InputError
from inferlab.settings import Settings, describe_mistakes

Stated = TypeVar("Stated", bound=Settings)
A_FRAME = "a DataFrame"


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):  # the settings only need to know that there is a trace
        return A_FRAME
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def validated(kind: type[Stated], keywords: Mapping[str, Any]) -> Stated:
    """A keyword that is None is left out."""
    try:
        return kind.model_validate(
            {name: _plain(value) for name, value in keywords.items() if value is not None}
        )
    except ValidationError as error:
        raise InputError(f"The keywords are not valid:\n{describe_mistakes(error)}") from error

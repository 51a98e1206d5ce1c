"""Reading a case. The workflow does so as it is parsed, to learn the case's model."""

from pathlib import Path

from pydantic import ValidationError

from inferlab.errors import InputError
from inferlab.formats.documents import MAX_YAML_BYTES, read_document
from inferlab.settings import describe_mistakes
from inferlab.studies.dissect.settings import Case


def read_case(path: str | Path) -> Case:
    path = Path(path)
    try:
        case = Case.model_validate(read_document(path, MAX_YAML_BYTES))
    except ValidationError as error:
        raise InputError(f"{path} is not a valid case:\n{describe_mistakes(error)}") from error
    if not Path(case.model).is_dir() and (beside := path.parent / case.model).is_dir():
        return case.model_copy(update={"model": str(beside)})
    return case

"""Compiles the simulator's core with Cython: as a hook of the package's build, or `python hatch_build.py`."""

import os
import runpy
import shutil
import sys
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

ROOT = Path(__file__).parent.resolve()
SCRATCH = ROOT / "build"
COMPILED = runpy.run_path(str(ROOT / "workflow/inferlab/compiled.py"))
DIRECTIVES = {
    "annotation_typing": False,  # the .pxd files have the C types
    "infer_types": True,
    "cdivision": True,  # so no negative integer may be divided
    "initializedcheck": False,
    "boundscheck": False,  # the tests also run the source, where Python checks every index
    "auto_pickle": False,
}
# Without fused multiply-adds, the results equal the uncompiled source's to the last bit.
FLAGS = [] if sys.platform == "win32" else ["-g0", "-ffp-contract=off", "-w"]


def _compile() -> dict[str, Path]:
    """The modules' files, by the names that they are loaded under. Only what has changed is compiled again."""
    extensions = [
        Extension(name, [str(source)], extra_compile_args=FLAGS)
        for name, source in COMPILED["sources"]().items()
    ]
    in_c = cythonize(
        extensions,
        build_dir=str(SCRATCH / "c"),
        include_path=[str(ROOT / "workflow")],
        compiler_directives=DIRECTIVES,
        quiet=True,
    )
    command: Any = Distribution({"ext_modules": in_c}).get_command_obj("build_ext")
    command.build_lib, command.build_temp = str(SCRATCH / "lib"), str(SCRATCH / "objects")
    command.parallel = os.cpu_count()
    command.ensure_finalized()
    command.run()
    files = {each.name: Path(command.get_ext_fullpath(each.name)) for each in in_c}
    return {f"{name.rpartition('.')[0]}.{file.name}": file for name, file in files.items()}


def build() -> Path | None:
    """The folder of today's sources, or None where there is no compiler."""
    folder: Path = COMPILED["build_folder"]()
    if folder.is_dir():
        return folder
    try:
        files = _compile()
    except (CCompilerError, ExecError, PlatformError) as error:
        print(f"{COMPILED['SLOW']} ({error})", file=sys.stderr)
        return None
    shutil.rmtree(folder.parent, ignore_errors=True)
    (unfinished := folder.with_suffix(".unfinished")).mkdir(parents=True)
    for name, file in files.items():
        shutil.copy(file, unfinished / name)
    return unfinished.rename(folder)


class CompileHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (folder := build()) and version != "editable":
            build_data["force_include"][str(folder)] = str(folder.relative_to(ROOT / "workflow"))
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    build()

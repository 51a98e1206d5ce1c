"""Imported first by a process that needs transformers, whose import is most of a short job's time.

transformers loads these wherever they are installed, for models that inferlab never runs. It asks once
whether they are there, so they are hidden for that moment only.
"""

import gc
import sys

UNUSED = ("scipy", "sklearn", "kernels")

if "transformers" not in sys.modules:
    gc.set_threshold(200_000)  # or collections would walk the new modules again and again
    hidden = [name for name in UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from transformers import utils

        utils.is_scipy_available()
        utils.is_sklearn_available()
        utils.is_kernels_available()
    finally:
        for name in hidden:
            del sys.modules[name]

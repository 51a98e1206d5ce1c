"""Imported first by a process that needs transformers, whose import is most of a short job's time."""

import gc

gc.set_threshold(200_000)  # or collections would walk the new modules again and again

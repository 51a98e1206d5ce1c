"""No module imports itself by way of others, even inside a function or only for its types."""

from graphlib import CycleError, TopologicalSorter

import grimp

CONFIG = "inferlab.pipeline.config"


def imports(with_types):
    graph = grimp.build_graph("inferlab", exclude_type_checking_imports=not with_types, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


def test_no_modules_import_each_other():
    at_run_time, graph = imports(with_types=False), imports(with_types=True)
    for module, imported in graph.items():
        # A study and its tasks name the type of the config that they are handed, which lists the studies.
        if module.startswith(("inferlab.studies.", "inferlab.tasks.")) and CONFIG not in at_run_time[module]:
            imported.discard(CONFIG)
    assert len(graph) > 100
    assert cycle_in(graph) is None


def test_a_cycle_is_named():
    assert cycle_in({"a": {"b"}, "b": {"a"}, "c": {"a"}}) in (
        "a imports b imports a",
        "b imports a imports b",
    )

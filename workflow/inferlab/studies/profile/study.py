"""The profile's jobs and tables, for `profile` and for each entry of `profiles`."""

from typing import TYPE_CHECKING

from inferlab.records.key import Measuring
from inferlab.tasks.devices import on_device, profile_setting, profiled_model_check
from inferlab.tasks.paths import model_table, name_in, timings_tables
from inferlab.tasks.task import Check, Reporting, Study, Task, Wildcards, entry_of, twins_before
from inferlab.tasks.timings import catalog_release

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.pipeline.profiles import Profile


def _profile(config: "Config", wildcards: Wildcards) -> tuple[str, "Profile"]:
    name = name_in(wildcards["profile_folder"])
    return name, entry_of(config.all_profiles(), name, "profiles")


def _timed(config: "Config", name: str) -> Task:
    profiles = config.all_profiles()
    twin = twins_before(profiles, name)
    return on_device(config, name) | Task({"timing": profiles[name].timing.visits(), "twin": twin})


def measure_attention(config: "Config", wildcards: Wildcards) -> Task:
    """One layer's attention, for prefill, decode and mixed steps."""
    name, profile = _profile(config, wildcards)
    spec = {
        "grid": profile.attention,
        "tensor_parallel": profile.tensor_parallel,
        "budget_s": profile.budget_s,
    }
    return _timed(config, name) | Task(
        spec | {"gate_mape_pct": config.predictor.gate_mape_pct if profile.budget_s else None},
        {"shape": model_table(profile.model, "shape")},
        checks=[profiled_model_check(name)],
        # An adaptive profile stops at the gate's limit, but another limit makes none of its times wrong.
        measuring=Measuring(method=1, ignored=["gate_mape_pct"]),
    )


def measure_dense(config: "Config", wildcards: Wildcards) -> Task:
    """The rest of a layer, the embedding and the output head."""
    name, profile = _profile(config, wildcards)
    return _timed(config, name) | Task(
        {"grid": profile.dense, "tensor_parallel": profile.tensor_parallel},
        {"model": model_table(profile.model, "config")},
        checks=[profiled_model_check(name), Check(profile_setting(name), _check_ranks, (name,))],
        measuring=Measuring(method=1),
    )


def measure_steps(config: "Config", wildcards: Wildcards) -> Task:
    """Steps of the whole model."""
    name, profile = _profile(config, wildcards)
    return _timed(config, name) | Task(
        {"grid": profile.steps},
        {"model": model_table(profile.model, "config")},
        checks=[profiled_model_check(name)],
        measuring=Measuring(method=1),
    )


def measure_ceilings(config: "Config", wildcards: Wildcards) -> Task:
    """The device's memory bandwidth and GEMM throughput."""
    return _timed(config, _profile(config, wildcards)[0]) | Task(measuring=Measuring(method=1))


def _with_shape(config: "Config", wildcards: Wildcards) -> Task:
    return Task(tables={"shape": model_table(_profile(config, wildcards)[1].model, "shape")})


def summarize_attention(config: "Config", wildcards: Wildcards) -> Task:
    return _with_shape(config, wildcards)


def summarize_dense(config: "Config", wildcards: Wildcards) -> Task:
    return _with_shape(config, wildcards)


def summarize_steps(config: "Config", wildcards: Wildcards) -> Task:
    return _with_shape(config, wildcards)


def summarize_ceilings(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def assess_profile(config: "Config", wildcards: Wildcards) -> Task:
    return Task()


def compare_with_catalog(config: "Config", wildcards: Wildcards) -> Task:
    return _with_shape(config, wildcards) | Task(catalog_release())


def export_vidur_folder(config: "Config", wildcards: Wildcards) -> Task:
    return _with_shape(config, wildcards)


def _check_ranks(config: "Config", name: str) -> None:
    profile = config.all_profiles()[name]
    if max(profile.tensor_parallel) > 1:
        from inferlab.architecture.config import read_config
        from inferlab.architecture.hub import model_folder
        from inferlab.studies.profile.measure_dense import rank_config

        rank_config(read_config(model_folder(profile.model, "config")), max(profile.tensor_parallel), 1)


def _reported_tables(config: "Config") -> list[str]:
    timed = ["attention", "dense", "steps", "ceilings"]
    reported: list[str] = []
    for name, profile in config.all_profiles().items():
        tables = [*(f"{part}_samples" for part in timed), *timed, "windowed", "products", "quality"]
        if profile.device != "cpu":  # which device it is shows only once it has run
            tables += ["catalog_shapes", "catalog_parts", "card"]
        reported += timings_tables(config, name, *tables).values()
    return reported


def _reporting() -> Reporting:
    from inferlab.studies.profile import section

    return section


PROFILE = Study("profile", _reported_tables, _reporting)

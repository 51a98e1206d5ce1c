"""From every sample to a time for each point, and how far those can be trusted."""

import pandas as pd
import pyarrow as pa

from inferlab.formats.timing_tables import ATTENTION, DENSE, PRODUCT_ROLES, PRODUCTS, STEPS, WINDOWED
from inferlab.hardware.drift import ProfileSpeed
from inferlab.records.tables import Row


def calmest_attempts(samples: pd.DataFrame) -> pd.DataFrame:
    """Of each visit, the attempt with the quickest probe, or for whole steps the one nearest the profile's speed.

    The choice never looks at the timed work.
    """
    probe = samples.reindex(columns=["drift_ratio"])["drift_ratio"].fillna(samples["probe_ms"])
    probe = probe.where(samples["time_ms"].notna(), float("inf"))
    return samples[probe == probe.groupby([samples["point"], samples["visit"]]).transform("min")]


def medians(samples: pd.DataFrame, schema: pa.Schema) -> pd.DataFrame:
    kept = calmest_attempts(samples)
    by_point = kept.groupby("point")
    table = kept.drop_duplicates("point").set_index("point").sort_index()
    table["median_ms"] = by_point["time_ms"].median()
    table["reason"] = table["reason"].where(table["median_ms"].isna())
    table["disturbed"] = by_point["disturbed"].mean() > 0.5
    # Samples that were kept may lack a column.
    return table.reindex(columns=schema.names).reset_index(drop=True)


def attention_tables(samples: pd.DataFrame) -> dict[str, pd.DataFrame]:
    table = medians(samples, WINDOWED)
    has_window = table["window"].notna()
    return {"attention": table.loc[~has_window, ATTENTION.names], "windowed": table[has_window]}


def dense_tables(samples: pd.DataFrame) -> dict[str, pd.DataFrame]:
    table = medians(samples, DENSE)
    is_product = table["operator"].isin(PRODUCT_ROLES)
    return {"dense": table[~is_product], "products": table.loc[is_product, PRODUCTS.names]}


def steps_table(samples: pd.DataFrame, profiled: pd.DataFrame) -> pd.DataFrame:
    """Each whole step, with the machine's slowdown since `profiled`, which are the profile's `dense_samples`."""
    speed = ProfileSpeed.of(profiled)
    visits = calmest_attempts(samples).drop_duplicates(["point", "visit"])
    slowdowns = visits["drift_probe_ms"].astype(float).groupby(visits["point"]).median().map(speed.slowdown)
    return medians(samples, STEPS).assign(machine_slowdown_pct=100 * (slowdowns.to_numpy() - 1))


def ceilings(samples: pd.DataFrame) -> list[Row]:
    """The best kernel's best visit: a ceiling is what the device can do, not what it usually does."""
    rates = samples["amount"] / samples["time_ms"] / 1e6
    visits = rates.groupby([samples[name] for name in ("resource", "point", "visit", "attempt")]).median()
    best = visits.groupby("resource").max()
    return [{"bandwidth_gb_per_s": best["bandwidth"], "matmul_gflop_per_s": best["matmul"]}]


def quality(part: str, samples: pd.DataFrame) -> Row:
    kept = calmest_attempts(samples)
    visits = kept.groupby(["point", "visit"])["time_ms"].median().groupby("point")
    return {
        "part": part,
        "points": samples["point"].nunique(),
        "samples": samples["time_ms"].count(),
        "out_of_memory": (visits.count() == 0).sum(),
        "retimed_visits": len(samples[samples["attempt"] > 0].groupby(["point", "visit"])),
        "disturbed_points": (kept.groupby("point")["disturbed"].mean() > 0.5).sum(),
        "visit_spread_pct": 100 * (visits.std() / visits.mean()).median(),
        "reference_error": samples["reference_error"].max() if "reference_error" in samples else None,
        "method": ", ".join(samples["method"].unique()),
        "backend": ", ".join(samples["backend"].unique()),
    }

"""What a profile must show. Each check imports what it needs, so a bare machine skips only those it cannot run."""

import io
from contextlib import redirect_stderr

from inferlab.architecture.operators import MatMul, dense_operators
from inferlab.gpu_check.profiling import Profile
from inferlab.gpu_check.verdict import Status, Verdict, held_to_limit
from inferlab.hardware.device import Device
from inferlab.hardware.drift_verdict import is_notable
from inferlab.records.tables import as_frame

LEAST_FLOOR_PCT = 70
MOST_DENSE_ERROR_PCT, MOST_EXPERTS_ERROR_PCT = 5, 10


def completeness(profile: Profile, device: Device) -> Verdict:
    """A step that is off its float64 reference has already ended the profile."""
    quality = profile.quality
    finding = (
        f"{quality['points'].sum()} points were timed by {quality['method'].iloc[0]}, and "
        f"{quality['out_of_memory'].sum()} did not fit. Attention is within "
        f"{quality['reference_error'].max():.1e} of float64."
    )
    return Verdict(Status.PASS if (quality["samples"] > 0).all() else Status.FAIL, finding)


def gate(profile: Profile, device: Device) -> Verdict:
    from inferlab.studies.predictor.in_one_process import gated
    from inferlab.studies.predictor.physics import Ceilings

    measured = profile.ceilings.iloc[0]
    ceilings = Ceilings(measured["matmul_gflop_per_s"] / 1e3, measured["bandwidth_gb_per_s"], device.is_cuda)
    with redirect_stderr(io.StringIO()):  # its progress bar
        row = gated(profile.attention, profile.dense, profile.shape, ceilings, profile.steps).gate.iloc[0]
    return held_to_limit(
        row["passed"], device.is_cuda, f"It {'passes' if row['passed'] else 'fails'}: {row['reason']}."
    )


def whole_steps(profile: Profile, device: Device) -> Verdict:
    from inferlab.predictors.step_cost import COST_MODEL, StepCostModel
    from inferlab.studies.predictor.tables import STEP_CHECK
    from inferlab.studies.predictor.whole_steps import check_steps, describe_drift, summarize_steps

    model = StepCostModel.fit(profile.attention, profile.dense, profile.shape, 1)
    checked = as_frame(check_steps(as_frame(model.rows(), COST_MODEL), profile.steps), STEP_CHECK)
    if checked.empty:
        return Verdict(Status.FAIL, f"None could be compared: {model.refusal or 'the model does not fit'}.")
    overall, *kinds = summarize_steps(checked)
    limit_pct = MOST_EXPERTS_ERROR_PCT if profile.shape.experts else MOST_DENSE_ERROR_PCT
    errors = ", ".join(f"{kind['kind']} {kind['mape_pct']:.1f}%" for kind in kinds)
    finding = f"The prediction's mean error is: {errors}. The limit for each is {limit_pct}%."
    if is_notable(slowdown_pct := overall["machine_slowdown_pct"]):
        finding += f" Note that {describe_drift(slowdown_pct)}, so run the check again on an idle machine."
    verdict = held_to_limit(all(kind["mape_pct"] <= limit_pct for kind in kinds), device.is_cuda, finding)
    return verdict._replace(details=checked.to_csv(index=False))


def bandwidth_floor(profile: Profile, device: Device) -> Verdict:
    steps = profile.steps.query("kind == 'decode' and batch_size == 1 and median_ms > 0")
    if steps.empty:
        return Verdict(Status.FAIL, "No decode step fitted in memory.")
    step, shape = steps.loc[steps["kv_cache_size"].idxmin()], profile.shape
    uses = dense_operators(shape, 1).values()
    values = sum(use.calls * use.operator.weights for use in uses if isinstance(use.operator, MatMul))
    read_bytes = (values + shape.kv_values(step["kv_cache_size"])) * device.dtype.itemsize
    bandwidth = profile.ceilings["bandwidth_gb_per_s"].iloc[0]
    share_pct = 100 * read_bytes / bandwidth / 1e6 / step["median_ms"]
    finding = (
        f"A step of one sequence takes {step['median_ms']:.2f} ms. That is {share_pct:.0f}% of the speed that the "
        f"measured {bandwidth:,.0f} GB/s allow, and the minimum is {LEAST_FLOOR_PCT}%."
    )
    return held_to_limit(share_pct >= LEAST_FLOOR_PCT, device.is_cuda, finding)


def against_catalog(profile: Profile, device: Device) -> Verdict:
    from inferlab.studies.profile.against_catalog import MOST_RATIO, Ceilings, compare_shapes, listed
    from inferlab.studies.profile.tables import CATALOG_SHAPES

    gpu, reason = listed(device.name, device.precision)
    ceilings = Ceilings(**profile.ceilings.iloc[0])
    shapes = as_frame(
        compare_shapes(profile.attention, profile.products, profile.shape, gpu, ceilings), CATALOG_SHAPES
    )
    if gpu is None:
        return Verdict(Status.SKIP, f"Nothing is compared, since {reason}.", shapes.to_csv(index=False))
    ratio = shapes.loc[shapes["operator"].isna(), "catalog_ratio"].median()
    parts = ", ".join(
        f"{part} {each:.2f}" for part, each in shapes.groupby("part")["catalog_ratio"].median().items()
    )
    finding = (
        f"In the median, attention takes {ratio:.2f} times as long as vLLM's on {gpu.name} ({parts}). "
        f"The limit is {MOST_RATIO}, either way."
    )
    status = Status.PASS if 1 / MOST_RATIO <= ratio <= MOST_RATIO else Status.FAIL
    return Verdict(status, finding, shapes.to_csv(index=False))

"""The predictor study's rules in one process: from timings to what replay and dissect price with."""

from collections.abc import Sequence

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.predictors import StepCostModel
from inferlab.predictors.step_cost import COST_MODEL
from inferlab.records.tables import as_frame
from inferlab.studies.predictor import tables
from inferlab.studies.predictor.analyze import ablation
from inferlab.studies.predictor.audit import audit
from inferlab.studies.predictor.gate import gate_tables
from inferlab.studies.predictor.measure import compare_candidates
from inferlab.studies.predictor.physics import Ceilings
from inferlab.studies.predictor.settings import Ablation
from inferlab.studies.predictor.validate import score_kinds
from inferlab.studies.predictor.whole_steps import check_steps, summarize_steps
from inferlab.timings.operators.timings import StoredTimings

NAME = "gpu"
UNSTATED = Ceilings()


def scores(attention: pd.DataFrame, candidates: Sequence[str] = ("structured_single",)) -> pd.DataFrame:
    settings = Ablation.model_validate({"candidates": candidates, "draws": 2, "curve_points": []})
    fits, predictions = compare_candidates(NAME, attention, settings)
    scored = ablation(as_frame(fits, tables.FITS), as_frame(predictions, tables.PREDICTIONS))
    return as_frame(scored, tables.ABLATION)


def gated(
    attention: pd.DataFrame,
    dense: pd.DataFrame,
    shape: ModelShape,
    ceilings: Ceilings = UNSTATED,
    steps: pd.DataFrame | None = None,
    limit_pct: float = 5,
    windowed: pd.DataFrame | None = None,
    doubts: Sequence[str] = (),
) -> StoredTimings:
    models = [StepCostModel.fit(attention, dense, shape, tp, windowed) for tp in sorted(set(attention["tp"]))]
    found = {
        "ablation": scores(attention),
        "audit": as_frame(audit(NAME, attention, dense, shape, ceilings), tables.AUDIT),
        "kinds": as_frame(score_kinds(NAME, attention), tables.KINDS),
        "attention": attention,
        "dense": dense,
        "cost_model": as_frame([row for model in models for row in model.rows()], COST_MODEL),
    }
    if shape:
        found["shape"] = pd.DataFrame([shape._asdict()])
    if windowed is not None:
        found["windowed"] = windowed
    if steps is not None:
        checked = as_frame(check_steps(found["cost_model"], steps), tables.STEP_CHECK)
        found["step_errors"] = as_frame(summarize_steps(checked), tables.STEP_CHECK_SUMMARY)
    gate, parts = gate_tables(NAME, found, limit_pct, doubts)
    return StoredTimings(
        NAME, shape, found["cost_model"], as_frame(gate, tables.GATE), as_frame(parts, tables.GATE_PARTS)
    )

"""Each study's `section` of the report, and the `METRICS` by which two of its runs are compared."""

from inferlab.studies.calibration import section as calibration
from inferlab.studies.concurrency import section as concurrency
from inferlab.studies.dissect import section as dissect
from inferlab.studies.plan import section as plan
from inferlab.studies.predictor import section as predictor
from inferlab.studies.profile import section as profile
from inferlab.studies.replay import section as replay
from inferlab.studies.sampling import section as sampling
from inferlab.studies.speculative import section as speculative

SECTIONS = {
    "plan": plan,
    "profile": profile,
    "predictor": predictor,
    "calibration": calibration,
    "replay": replay,
    "speculative": speculative,
    "sampling": sampling,
    "concurrency": concurrency,
    "dissect": dissect,
}

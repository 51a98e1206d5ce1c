"""Each study's part of the report."""

from inferlab.studies.concurrency.section import section as concurrency
from inferlab.studies.dissect.section import section as dissect
from inferlab.studies.predictor.section import section as predictor
from inferlab.studies.profile.section import section as profile
from inferlab.studies.replay.section import section as replay
from inferlab.studies.sampling.section import section as sampling
from inferlab.studies.speculative.section import section as speculative

SECTIONS = {
    "profile": profile,
    "predictor": predictor,
    "replay": replay,
    "speculative": speculative,
    "sampling": sampling,
    "concurrency": concurrency,
    "dissect": dissect,
}

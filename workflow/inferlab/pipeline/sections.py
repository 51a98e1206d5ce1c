"""Each study's part of the report."""

from inferlab.studies.concurrency.section import section as concurrency
from inferlab.studies.predictor.section import section as predictor
from inferlab.studies.profile.section import section as profile
from inferlab.studies.sampling.section import section as sampling
from inferlab.studies.speculative.section import section as speculative

SECTIONS = {
    "profile": profile,
    "predictor": predictor,
    "speculative": speculative,
    "sampling": sampling,
    "concurrency": concurrency,
}

from pathlib import Path

from inferlab.pipeline.rules import ENVIRONMENT, Rules
from inferlab.settings import NAME_PATTERN

if Path("config/config.yaml").exists():

    configfile: "config/config.yaml"


RULES = Rules(workflow, rules, config)


onstart:
    RULES.start()


wildcard_constraints:
    case=NAME_PATTERN,
    cell=NAME_PATTERN,
    model=NAME_PATTERN,
    part="config|tokenizer|weights",
    plan=NAME_PATTERN,
    search=NAME_PATTERN,
    server=NAME_PATTERN,
    setting=NAME_PATTERN,
    timings=NAME_PATTERN,
    # The first entry's tables lie in the study's folder, and each further entry's in a folder of its own.
    predictor_folder=f"predictor(?:/{NAME_PATTERN})?",
    profile_folder=f"profile|profiles/{NAME_PATTERN}",
    server_folder=f"concurrency(?:/servers/{NAME_PATTERN})?",

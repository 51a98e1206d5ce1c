include: "workflow/rules/common.smk"
include: "workflow/rules/freshness.smk"
include: "workflow/rules/cluster.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/server_inputs.smk"
include: "workflow/rules/reported.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/profile.smk"
include: "workflow/rules/named_profiles.smk"
include: "workflow/rules/predictor.smk"
include: "workflow/rules/calibration.smk"
include: "workflow/rules/replay.smk"
include: "workflow/rules/plan.smk"
include: "workflow/rules/speculative.smk"
include: "workflow/rules/sampling.smk"
include: "workflow/rules/concurrency.smk"
include: "workflow/rules/more_servers.smk"
include: "workflow/rules/dissect.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        "results/report.md",

include: "workflow/rules/common.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/profile.smk"
include: "workflow/rules/predictor.smk"
include: "workflow/rules/calibration.smk"
include: "workflow/rules/live_server.smk"
include: "workflow/rules/metrics.smk"
include: "workflow/rules/replay.smk"
include: "workflow/rules/plan.smk"
include: "workflow/rules/speculative.smk"
include: "workflow/rules/sampling.smk"
include: "workflow/rules/concurrency.smk"
include: "workflow/rules/dissect.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        "results/report.md",

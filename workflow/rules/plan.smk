from inferlab.studies.plan import study as plan


rule read_catalog:
    """Select the catalog's kernel timings for a model on a GPU."""
    input:
        unpack(RULES.inputs(plan.read_catalog)),
    output:
        catalog="results/timings/{timings}/catalog.parquet",
    log:
        "results/logs/read_catalog/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(plan.read_catalog),
    script:
        "../../scripts/read_catalog.py"


rule search_plan:
    """Find the smallest fleet of each GPU that meets the SLOs with the plan's confidence."""
    input:
        unpack(RULES.inputs(plan.search_plan)),
    output:
        winners="results/plan/{plan}/winners.parquet",
        dropped="results/plan/{plan}/dropped.parquet",
        trials="results/plan/{plan}/trials.parquet",
        sizes="results/plan/{plan}/sizes.parquet",
        rate_sizes="results/plan/{plan}/rate_sizes.parquet",
        alternatives="results/plan/{plan}/alternatives.parquet",
        over_time="results/plan/{plan}/over_time.parquet",
    log:
        "results/logs/search_plan/{plan}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(plan.search_plan),
    script:
        "../../scripts/search_plan.py"


# Apart from the search, so that a new price repeats only this.
rule rank_plan:
    """Rank a plan's options by cost."""
    input:
        unpack(RULES.inputs(plan.rank_plan)),
        winners="results/plan/{plan}/winners.parquet",
        sizes="results/plan/{plan}/sizes.parquet",
        rate_sizes="results/plan/{plan}/rate_sizes.parquet",
        alternatives="results/plan/{plan}/alternatives.parquet",
    output:
        options="results/plan/{plan}/options.parquet",
        frontier="results/plan/{plan}/frontier.parquet",
        rates="results/plan/{plan}/rates.parquet",
        architectures="results/plan/{plan}/architectures.parquet",
    log:
        "results/logs/rank_plan/{plan}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(plan.rank_plan),
    script:
        "../../scripts/rank_plan.py"


rule write_manifests:
    """Write each option's Kubernetes manifests, and a config that checks it in production."""
    input:
        unpack(RULES.inputs(plan.write_manifests)),
        winners="results/plan/{plan}/winners.parquet",
    output:
        # Not the directory, which Snakemake would delete with any file that a user has edited.
        folders="results/plan/{plan}/manifests/folders.parquet",
    log:
        "results/logs/write_manifests/{plan}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(plan.write_manifests),
    script:
        "../../scripts/write_manifests.py"

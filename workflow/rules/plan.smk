rule read_catalog:
    """Which of the catalog's tables price a model on a GPU, with their hashes."""
    input:
        shape=lambda wildcards: model_table(timings_source(wildcards).model, "shape"),
        sizing=lambda wildcards: model_table(timings_source(wildcards).model, "sizing"),
    output:
        catalog="results/timings/{timings}/catalog.parquet",
    log:
        "results/logs/read_catalog/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: catalog_spec(source=timings_source(wildcards).catalog()),
        code=code("read_catalog"),
    script:
        "../../scripts/read_catalog.py"


rule search_plan:
    """For each GPU, the fewest that meet the objectives, confirmed on the whole trace."""
    input:
        unpack(lambda wildcards: trace_file(plan_of(wildcards), f"plan.{wildcards.plan}")),
        unpack(lambda wildcards: drafter_inputs(plan_of(wildcards).speculation)),
        model=lambda wildcards: model_table(plan_of(wildcards).model, "config"),
    output:
        winners="results/plan/{plan}/winners.parquet",
        dropped="results/plan/{plan}/dropped.parquet",
        trials="results/plan/{plan}/trials.parquet",
    log:
        "results/logs/search_plan/{plan}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: catalog_spec(plan=plan_of(wildcards).without_prices()),
        code=code("search_plan"),
    script:
        "../../scripts/search_plan.py"


rule rank_plan:
    """The winners with their costs, the best first. A new price repeats only this."""
    input:
        winners="results/plan/{plan}/winners.parquet",
    output:
        options="results/plan/{plan}/options.parquet",
    log:
        "results/logs/rank_plan/{plan}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json({"prices": plan_of(wildcards).prices()}),
        code=code("rank_plan"),
    script:
        "../../scripts/rank_plan.py"

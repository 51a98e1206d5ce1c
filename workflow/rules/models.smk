localrules:
    fetch_model,  # a cluster's nodes may have no internet


rule fetch_model:
    """Download what is needed of a model, and pin its revision."""
    input:
        files=lambda wildcards: [as_typed(file) for file in folder_files(model_of(wildcards), wildcards.part)],
    output:
        model="results/models/{model}/{part}.parquet",
    log:
        "results/logs/fetch_model/{model}-{part}.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: canonical_json({"model": model_of(wildcards)}),
        code=code("fetch_model"),
    script:
        "../../scripts/fetch_model.py"


rule describe_model:
    """The dimensions that decide what a step costs."""
    input:
        model=ancient("results/models/{model}/config.parquet"),
    output:
        shape="results/models/{model}/shape.parquet",
    log:
        "results/logs/describe_model/{model}.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("describe_model"),
    script:
        "../../scripts/describe_model.py"


rule size_model:
    """Parameters, and what each layer keeps for a sequence."""
    input:
        model="results/models/{model}/config.parquet",
    output:
        sizing="results/models/{model}/sizing.parquet",
    log:
        "results/logs/size_model/{model}.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("size_model"),
    script:
        "../../scripts/size_model.py"

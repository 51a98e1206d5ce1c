from inferlab.tasks import models


localrules:
    fetch_model,  # a cluster's nodes may have no internet


rule fetch_model:
    """Download what is needed of a model, and pin its revision."""
    input:
        unpack(RULES.inputs(models.fetch_model)),
    output:
        model=update("results/models/{model}/{part}.parquet"),
    log:
        "results/logs/fetch_model/{model}-{part}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(models.fetch_model),
    script:
        "../../scripts/fetch_model.py"


rule describe_model:
    """Read the model dimensions that determine step time."""
    input:
        unpack(RULES.inputs(models.describe_model)),
        model="results/models/{model}/config.parquet",
    output:
        shape="results/models/{model}/shape.parquet",
    log:
        "results/logs/describe_model/{model}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(models.describe_model),
    script:
        "../../scripts/describe_model.py"


rule size_model:
    """Count a model's parameters and each layer's KV cache or state."""
    input:
        unpack(RULES.inputs(models.size_model)),
        model="results/models/{model}/config.parquet",
    output:
        sizing="results/models/{model}/sizing.parquet",
    log:
        "results/logs/size_model/{model}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(models.size_model),
    script:
        "../../scripts/size_model.py"

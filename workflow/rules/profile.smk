rule measure_attention:
    """One layer's attention on one rank, for prefill, decode and mixed steps."""
    input:
        shape=lambda wildcards: pinned(profile_of(wildcards).model, "shape"),
    output:
        samples="results/profile/attention_samples.parquet",
    log:
        "results/logs/measure_attention.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(runtime_of=profile_of),
    params:
        spec=attention_spec,
        code=code("measure_attention"),
    script:
        "../../scripts/measure_attention.py"


rule measure_dense:
    """The rest of a layer by token count, the embedding and the output head."""
    input:
        model=lambda wildcards: pinned(profile_of(wildcards).model, "config"),
    output:
        samples="results/profile/dense_samples.parquet",
    log:
        "results/logs/measure_dense.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(runtime_of=profile_of),
    params:
        spec=dense_spec,
        code=code("measure_dense"),
    script:
        "../../scripts/measure_dense.py"


rule measure_steps:
    """Steps of the whole model, where it fits."""
    input:
        model=lambda wildcards: pinned(profile_of(wildcards).model, "config"),
    output:
        samples="results/profile/steps_samples.parquet",
    log:
        "results/logs/measure_steps.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(runtime_of=profile_of),
    params:
        spec=lambda wildcards: profile_spec(wildcards, grid=profile_of(wildcards).steps),
        code=code("measure_steps"),
    script:
        "../../scripts/measure_steps.py"


rule measure_ceilings:
    """The device's bandwidth and matrix throughput."""
    output:
        samples="results/profile/ceilings_samples.parquet",
    log:
        "results/logs/measure_ceilings.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **timing_resources(runtime_of=profile_of),
    params:
        spec=lambda wildcards: profile_spec(wildcards),
        code=code("measure_ceilings"),
    script:
        "../../scripts/measure_ceilings.py"


rule summarize_timings:
    """A median for each point."""
    input:
        samples=lambda wildcards: profile_table(wildcards, f"{wildcards.timed}_samples"),
        shape=lambda wildcards: model_table(profile_of(wildcards).model, "shape"),
    output:
        table="results/profile/{timed}.parquet",
    log:
        "results/logs/summarize_timings/{timed}.log",
    wildcard_constraints:
        timed="steps|ceilings",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("summarize_timings"),
    script:
        "../../scripts/summarize_timings.py"


use rule summarize_timings as summarize_attention with:
    input:
        unpack(profile_inputs()),
        samples=lambda wildcards: profile_table(wildcards, "attention_samples"),
    output:
        attention="results/profile/attention.parquet",
        windowed="results/profile/windowed.parquet",
    log:
        "results/logs/summarize_attention.log",


use rule summarize_timings as summarize_dense with:
    input:
        unpack(profile_inputs()),
        samples=lambda wildcards: profile_table(wildcards, "dense_samples"),
    output:
        dense="results/profile/dense.parquet",
        products="results/profile/products.parquet",
    log:
        "results/logs/summarize_dense.log",


rule assess_profile:
    """How noisy the timings were."""
    input:
        attention=lambda wildcards: profile_table(wildcards, "attention_samples"),
        dense=lambda wildcards: profile_table(wildcards, "dense_samples"),
        steps=lambda wildcards: profile_table(wildcards, "steps_samples"),
    output:
        quality="results/profile/quality.parquet",
    log:
        "results/logs/assess_profile.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("assess_profile"),
    script:
        "../../scripts/assess_profile.py"


rule compare_with_catalog:
    """A GPU's attention and products beside NVIDIA's timings of vLLM, and beside its ceilings."""
    input:
        unpack(profile_inputs("attention", "products", "ceilings")),
    output:
        shapes="results/profile/catalog_shapes.parquet",
        parts="results/profile/catalog_parts.parquet",
        card="results/profile/card.parquet",
    log:
        "results/logs/compare_with_catalog.log",
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: catalog_spec(),
        code=code("compare_with_catalog"),
    script:
        "../../scripts/compare_with_catalog.py"


rule export_vidur_folder:
    """The whole profile as a folder that Vidur reads, and that imports to the same prices."""
    input:
        unpack(profile_inputs("attention", "windowed", "dense", "products")),
    output:
        attention="results/profile/vidur/attention.csv",
        mlp="results/profile/vidur/mlp.csv",
    log:
        "results/logs/export_vidur_folder.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("export_vidur_folder"),
    script:
        "../../scripts/export_vidur_folder.py"


rule export_vidur:
    """The attention profile as a CSV that Vidur reads."""
    input:
        attention=lambda wildcards: profile_table(wildcards, "attention"),
        shape=lambda wildcards: model_table(profile_of(wildcards).model, "shape"),
    output:
        csv="results/profile/attention_vidur.csv",
    log:
        "results/logs/export_vidur.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("export_vidur"),
    script:
        "../../scripts/export_vidur.py"

from inferlab.studies.profile import study as profile


rule measure_attention:
    """Time one layer's attention on one rank, for prefill, decode and mixed steps."""
    input:
        unpack(RULES.inputs(profile.measure_attention)),
    output:
        samples=update("results/{profile_folder}/attention_samples.parquet"),
    log:
        "results/logs/measure_attention/{profile_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(profile.measure_attention),
    params:
        task=RULES.task(profile.measure_attention),
    script:
        "../../scripts/measure_attention.py"


rule measure_dense:
    """Time a layer's other operators, the embedding and the output head."""
    input:
        unpack(RULES.inputs(profile.measure_dense)),
    output:
        samples=update("results/{profile_folder}/dense_samples.parquet"),
    log:
        "results/logs/measure_dense/{profile_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(profile.measure_dense),
    params:
        task=RULES.task(profile.measure_dense),
    script:
        "../../scripts/measure_dense.py"


rule measure_steps:
    """Time steps of the whole model, where it fits."""
    input:
        unpack(RULES.inputs(profile.measure_steps)),
        profiled="results/{profile_folder}/dense_samples.parquet",
    output:
        samples=update("results/{profile_folder}/steps_samples.parquet"),
    log:
        "results/logs/measure_steps/{profile_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(profile.measure_steps),
    params:
        task=RULES.task(profile.measure_steps),
    script:
        "../../scripts/measure_steps.py"


rule measure_ceilings:
    """Measure the device's memory bandwidth and GEMM throughput."""
    input:
        unpack(RULES.inputs(profile.measure_ceilings)),
    output:
        samples=update("results/{profile_folder}/ceilings_samples.parquet"),
    log:
        "results/logs/measure_ceilings/{profile_folder}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # alone on the machine
    resources:
        **RULES.timing_resources(profile.measure_ceilings),
    params:
        task=RULES.task(profile.measure_ceilings),
    script:
        "../../scripts/measure_ceilings.py"


rule summarize_attention:
    """Compute the median time of each attention step."""
    input:
        unpack(RULES.inputs(profile.summarize_attention)),
        samples="results/{profile_folder}/attention_samples.parquet",
    output:
        attention="results/{profile_folder}/attention.parquet",
        windowed="results/{profile_folder}/windowed.parquet",
    log:
        "results/logs/summarize_attention/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.summarize_attention),
    script:
        "../../scripts/summarize_attention.py"


rule summarize_dense:
    """Compute the median time of each GEMM and other operator."""
    input:
        unpack(RULES.inputs(profile.summarize_dense)),
        samples="results/{profile_folder}/dense_samples.parquet",
    output:
        dense="results/{profile_folder}/dense.parquet",
        products="results/{profile_folder}/products.parquet",
    log:
        "results/logs/summarize_dense/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.summarize_dense),
    script:
        "../../scripts/summarize_dense.py"


rule summarize_steps:
    """Compute the median time of each whole step, and the machine's speed while it was timed."""
    input:
        unpack(RULES.inputs(profile.summarize_steps)),
        samples="results/{profile_folder}/steps_samples.parquet",
        profiled="results/{profile_folder}/dense_samples.parquet",
    output:
        steps="results/{profile_folder}/steps.parquet",
    log:
        "results/logs/summarize_steps/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.summarize_steps),
    script:
        "../../scripts/summarize_steps.py"


rule summarize_ceilings:
    """Find the peak memory bandwidth and GEMM throughput."""
    input:
        unpack(RULES.inputs(profile.summarize_ceilings)),
        samples="results/{profile_folder}/ceilings_samples.parquet",
    output:
        ceilings="results/{profile_folder}/ceilings.parquet",
    log:
        "results/logs/summarize_ceilings/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.summarize_ceilings),
    script:
        "../../scripts/summarize_ceilings.py"


rule assess_profile:
    """Assess how noisy the profile's measurements were."""
    input:
        unpack(RULES.inputs(profile.assess_profile)),
        attention="results/{profile_folder}/attention_samples.parquet",
        dense="results/{profile_folder}/dense_samples.parquet",
        steps="results/{profile_folder}/steps_samples.parquet",
    output:
        quality="results/{profile_folder}/quality.parquet",
    log:
        "results/logs/assess_profile/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.assess_profile),
    script:
        "../../scripts/assess_profile.py"


rule compare_with_catalog:
    """Compare a GPU's attention and GEMMs with NVIDIA's kernel timings of vLLM, and with its peaks."""
    input:
        unpack(RULES.inputs(profile.compare_with_catalog)),
        attention="results/{profile_folder}/attention.parquet",
        products="results/{profile_folder}/products.parquet",
        ceilings="results/{profile_folder}/ceilings.parquet",
    output:
        shapes="results/{profile_folder}/catalog_shapes.parquet",
        parts="results/{profile_folder}/catalog_parts.parquet",
        card="results/{profile_folder}/card.parquet",
    log:
        "results/logs/compare_with_catalog/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.compare_with_catalog),
    script:
        "../../scripts/compare_with_catalog.py"


rule export_vidur_folder:
    """Export the profile as a folder that Vidur reads."""
    input:
        unpack(RULES.inputs(profile.export_vidur_folder)),
        attention="results/{profile_folder}/attention.parquet",
        windowed="results/{profile_folder}/windowed.parquet",
        dense="results/{profile_folder}/dense.parquet",
        products="results/{profile_folder}/products.parquet",
    output:
        attention="results/{profile_folder}/vidur/attention.csv",
        mlp="results/{profile_folder}/vidur/mlp.csv",
    log:
        "results/logs/export_vidur_folder/{profile_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(profile.export_vidur_folder),
    script:
        "../../scripts/export_vidur_folder.py"

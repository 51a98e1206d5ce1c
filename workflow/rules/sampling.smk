rule scan_log:
    """How often the answers of a chat log loop. It generates nothing."""
    input:
        prompts=sampling_prompts,
    output:
        logged="results/sampling/logged.parquet",
        log_rates="results/sampling/log_rates.parquet",
        prompt_file="results/sampling/prompt_file.parquet",
    log:
        "results/logs/scan_log.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(**stated_layout(CONFIG.sampling.layout)),
        code=code("scan_log"),
    script:
        "../../scripts/scan_log.py"


rule generate_answers:
    """One sampler setting's first round of answers."""
    input:
        model=sampling_model(),
        prompts=sampling_prompts,
    output:
        answers="results/sampling/answers/{setting}.parquet",
    log:
        "results/logs/generate_answers/{setting}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **timing_resources(lambda wildcards: CONFIG.sampling.server),
    params:
        spec=answers_spec,
        code=code(answer_script()),
    script:
        f"../../scripts/{answer_script()}.py"


rule continue_sweep:
    """More answers from the settings that could still win, until one does."""
    input:
        model=sampling_model(),
        prompts=sampling_prompts,
        answers=ancient(first_answers()),
    output:
        swept="results/sampling/swept.parquet",
    log:
        "results/logs/continue_sweep.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **timing_resources(lambda wildcards: CONFIG.sampling.server),
    params:
        spec=spec(samplers=ordered_samplers(), **answering_settings()),
        code=code("continue_sweep"),
    script:
        "../../scripts/continue_sweep.py"


rule score_answers:
    """Whether each answer loops, how varied it is, and whether it is JSON."""
    input:
        answers="results/sampling/swept.parquet",
    output:
        generations="results/sampling/generations.parquet",
    log:
        "results/logs/score_answers.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("score_answers"),
    script:
        "../../scripts/score_answers.py"


rule compare_samplers:
    """Rates and costs of each setting, paired with the first."""
    input:
        generations="results/sampling/generations.parquet",
        swept="results/sampling/swept.parquet",
    output:
        rates="results/sampling/rates.parquet",
        populations="results/sampling/populations.parquet",
        outcome="results/sampling/outcome.parquet",
        costs="results/sampling/costs.parquet",
    log:
        "results/logs/compare_samplers.log",
    conda:
        ENVIRONMENT
    params:
        spec=samplers_spec(),
        code=code("compare_samplers"),
    script:
        "../../scripts/compare_samplers.py"

from inferlab.studies.sampling import study as sampling


rule scan_log:
    """Count the answers of a chat log that loop."""
    input:
        unpack(RULES.inputs(sampling.scan_log)),
    output:
        logged="results/sampling/logged.parquet",
        log_rates="results/sampling/log_rates.parquet",
        prompt_file="results/sampling/prompt_file.parquet",
    log:
        "results/logs/scan_log.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(sampling.scan_log),
    script:
        "../../scripts/scan_log.py"


rule generate_answers:
    """Generate one sampler setting's first round of answers."""
    input:
        unpack(RULES.inputs(sampling.generate_answers)),
    output:
        answers=update("results/sampling/answers/{setting}.parquet"),
    log:
        "results/logs/generate_answers/{setting}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **RULES.timing_resources(sampling.generate_answers),
    params:
        task=RULES.task(sampling.generate_answers),
    script:
        "../../scripts/generate_answers.py"


rule continue_sweep:
    """Generate more answers from the sampler settings that could still win, until one does."""
    input:
        unpack(RULES.inputs(sampling.continue_sweep)),
    output:
        swept=update("results/sampling/swept.parquet"),
    log:
        "results/logs/continue_sweep.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **RULES.timing_resources(sampling.continue_sweep),
    params:
        task=RULES.task(sampling.continue_sweep),
    script:
        "../../scripts/continue_sweep.py"


rule check_cures:
    """Check that the mildest fix for loops does not harm the answers, and try the next if it does."""
    input:
        unpack(RULES.inputs(sampling.check_cures)),
    output:
        settled=update("results/sampling/settled.parquet"),
        check_answers=update("results/sampling/check_answers.parquet"),
    log:
        "results/logs/check_cures.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **RULES.timing_resources(sampling.check_cures),
    params:
        task=RULES.task(sampling.check_cures),
    script:
        "../../scripts/check_cures.py"


rule score_answers:
    """Score each answer for loops, diversity and the quality checks."""
    input:
        unpack(RULES.inputs(sampling.score_answers)),
        answers="results/sampling/settled.parquet",
        check_answers="results/sampling/check_answers.parquet",
    output:
        checked="results/sampling/checked.parquet",
        generations="results/sampling/generations.parquet",
    log:
        "results/logs/score_answers.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(sampling.score_answers),
    script:
        "../../scripts/score_answers.py"


rule compare_samplers:
    """Compare each sampler setting's loop rate and cost with the first's."""
    input:
        unpack(RULES.inputs(sampling.compare_samplers)),
        generations="results/sampling/generations.parquet",
        checked="results/sampling/checked.parquet",
        settled="results/sampling/settled.parquet",
        check_answers="results/sampling/check_answers.parquet",
    output:
        checks="results/sampling/checks.parquet",
        rates="results/sampling/rates.parquet",
        populations="results/sampling/populations.parquet",
        outcome="results/sampling/outcome.parquet",
        costs="results/sampling/costs.parquet",
    log:
        "results/logs/compare_samplers.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(sampling.compare_samplers),
    script:
        "../../scripts/compare_samplers.py"

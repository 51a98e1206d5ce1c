rule generate_answers:
    """One sampler setting's answer to every prompt."""
    input:
        model=pinned(
            CONFIG.sampling_model(), "weights" if CONFIG.sampling.server == EMBEDDED else "tokenizer"
        ),
        prompts=lambda wildcards: user_file(CONFIG.sampling.prompts, "sampling.prompts"),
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


rule score_answers:
    """Each answer's loop score, diversity and JSON validity."""
    input:
        answers=expand("results/sampling/answers/{setting}.parquet", setting=sorted(CONFIG.samplers())),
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
    output:
        rates="results/sampling/rates.parquet",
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

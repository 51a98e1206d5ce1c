from inferlab.pipeline import whole_study


# It takes the raw tables too, so that it cannot outlive one.
rule write_report:
    """Write the report."""
    input:
        unpack(RULES.inputs(whole_study.write_report)),
    output:
        report="results/report.md",
        page=report("results/report.html", category="Report"),
        numbers="results/report/numbers.parquet",
        pages=directory("results/report/pages"),
        figures=report(directory("results/report/figures"), patterns=["{figure}.png"], category="Figures"),
    log:
        "results/logs/write_report.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(whole_study.write_report),
    script:
        "../../scripts/write_report.py"


localrules:
    check,


rule check:
    """Fail on a failed validation, case policy or `check` limit, a skipped simulation run, or a plan with no option."""
    input:
        unpack(RULES.inputs(whole_study.check)),
    log:
        "results/logs/check.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(whole_study.check),
    script:
        "../../scripts/check.py"

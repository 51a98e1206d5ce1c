rule write_report:
    """The report. It takes the raw tables too, so that it cannot outlive one."""
    input:
        tables=reported_tables(),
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
        spec=spec(studies=CONFIG.reported_studies(), template=template_hash(), **todays_code()),
        code=code("write_report"),
    script:
        "../../scripts/write_report.py"


localrules:
    check,


rule check:
    """Fails when a gate, a case's policy or a limit of `check` does, a replay is skipped, or a plan has no option."""
    input:
        unpack(checked_tables),
        fits=expand(
            "results/timings/{timings}/fit.parquet",
            timings=if_studied("calibration", CONFIG.learned_names()),
        ),
        gate=if_studied("predictor", ["results/predictor/gate.parquet"]),
        cells=expand("results/replay/{cell}/run.parquet", cell=if_studied("replay", REPLAY.cells)),
        probes=expand(
            "results/replay/capacity/{search}/probes.parquet", search=if_studied("replay", REPLAY.capacity)
        ),
        plans=expand("results/plan/{plan}/options.parquet", plan=if_studied("plan", CONFIG.plans())),
        cases=expand("results/dissect/{case}.parquet", case=if_studied("dissect", CONFIG.dissect.files())),
    log:
        "results/logs/check.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(searches=if_studied("replay", REPLAY.capacity), servers=SERVERS, limits=CONFIG.check),
        code=code("check"),
    script:
        "../../scripts/check.py"

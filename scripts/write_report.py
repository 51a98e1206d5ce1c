from pathlib import Path

from inferlab.pipeline.sections import SECTIONS
from inferlab.records.files import replacing, sha256
from inferlab.records.job import job_of
from inferlab.report.html import render_html
from inferlab.report.ledger import NUMBERS, Ledger
from inferlab.report.provenance import Today
from inferlab.report.render import render_markdown, save_figures

with job_of(globals()) as job:
    ledger = Ledger(Path(job.output.report).parent, dict.fromkeys(job.input.tables))
    sections = [SECTIONS[study].section(ledger) for study in job.spec["studies"]]
    markdown = render_markdown(sections, ledger, Today(**job.spec.get("today", {})))
    save_figures(sections, Path(job.output.figures))
    with replacing(job.output.page) as page:
        page.write_text(render_html(markdown, ledger), encoding="utf-8")
    with replacing(job.output.report) as report:  # it comes into place last, so it is never there alone
        report.write_text(markdown, encoding="utf-8")
        files = {
            str(path): path for path in (job.output.page, *sorted(Path(job.output.figures).glob("*.png")))
        }
        outputs = [
            {"path": name, "sha256": sha256(path)}
            for name, path in ({job.output.report: report} | files).items()
        ]
        job.write("numbers", NUMBERS, [number for _, number in ledger.entries()], outputs=outputs)

from pathlib import Path

from inferlab.pipeline.sections import SECTIONS
from inferlab.records.files import replacing, sha256
from inferlab.records.job import job_of
from inferlab.report.html import render_html
from inferlab.report.ledger import NUMBERS, Ledger
from inferlab.report.render import render_markdown, save_figures

with job_of(globals()) as job:
    ledger = Ledger(Path(job.output.report).parent, dict.fromkeys(job.input.tables))
    sections = [SECTIONS[study].section(ledger) for study in job.spec["studies"]]
    markdown = render_markdown(sections, ledger)
    save_figures(sections, Path(job.output.figures))
    pages = {job.output.page: render_html(markdown, ledger), job.output.report: markdown}
    for path, text in pages.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    written = [*pages, *sorted(map(str, Path(job.output.figures).glob("*.png")))]
    outputs = [{"path": path, "sha256": sha256(path)} for path in written]
    job.write("numbers", NUMBERS, [number for _, number in ledger.entries()], outputs=outputs)

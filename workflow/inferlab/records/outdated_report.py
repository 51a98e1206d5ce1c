"""The last good report, set aside while the tables that it rests on change."""

import shutil
from contextlib import suppress
from pathlib import Path

FOLDER = "outdated"
NOTICE = (
    "This report is outdated: a later run changed its tables. Build the report again for today's numbers."
)


def set_report_aside(results: Path) -> None:
    """Nothing is left where it would look current."""
    markdown, html, parts = results / "report.md", results / "report.html", results / "report"
    if markdown.exists() or html.exists():
        discard_outdated_report(results)
        (aside := results / FOLDER).mkdir(exist_ok=True)
        if parts.is_dir():
            shutil.copytree(parts, aside / parts.name)
        for page in [markdown, *parts.glob("pages/*.md")]:
            if page.exists():
                (aside / page.relative_to(results)).write_bytes(
                    f"> **{NOTICE}**\n\n".encode() + page.read_bytes()
                )
        if html.exists():
            banner = f"<body>\n<blockquote><p><strong>{NOTICE}</strong></p></blockquote>".encode()
            (aside / html.name).write_bytes(html.read_bytes().replace(b"<body>", banner, 1))
    markdown.unlink(missing_ok=True)
    html.unlink(missing_ok=True)
    shutil.rmtree(parts, ignore_errors=True)


def discard_outdated_report(results: Path) -> None:
    for name in ("report.md", "report.html"):
        (results / FOLDER / name).unlink(missing_ok=True)
    shutil.rmtree(results / FOLDER / "report", ignore_errors=True)
    with suppress(OSError):  # it may hold files of the user's
        (results / FOLDER).rmdir()

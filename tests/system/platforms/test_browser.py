import os
import re
import shutil

from tests.support.markup_names import evaluate_with_markup_names
from tests.support.processes import run_checked

# The report's content security policy forbids scripts, so an enclosing page reports what the browser rendered.
PROBE = """<iframe src="report.html" width="1100" height="900" onload="
    const page = this.contentDocument, drawn = [...page.images].filter(image => image.naturalWidth > 0);
    document.title = [page.images.length, drawn.length, page.scripts.length,
        page.documentElement.scrollWidth <= 1100, page.querySelector('h1').innerText.includes('<script>')]"></iframe>"""


def test_report_draws_every_chart_offline_and_keeps_names_as_text(tmp_path):
    evaluate_with_markup_names().report().save(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    page = run_checked(shutil.which("chromium"), *flags, "--dump-dom", (tmp_path / "probe.html").as_uri())
    assert re.search("<title>(.*)</title>", page)[1] == "4,4,0,true,true"

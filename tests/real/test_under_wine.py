"""The core of the first tier, on a Windows Python."""

import re

import pytest
from support import wine

#: The rest needs Linux, git, or a package that does not load under wine 8, such as `mcp`.
CORE = """
    plans turns calls cache cli hosts/test_windows.py
    tools/test_tools.py tools/test_signatures.py batch/test_batches.py
    records/test_records.py records/test_run_log.py
""".split()  # noqa: SIM905


@pytest.mark.real
@pytest.mark.timeout(1500)
def test_the_core_passes_on_windows(downloads, download_environment, tmp_path):
    python = wine.install(downloads / "windows", download_environment)
    with wine.running(python, tmp_path / "wine") as run:
        options = "-n", "3", "-q", "--tb=short", "-p", "no:cacheprovider"
        ran = run("-m", "pytest", *options, *(f"tests/{each}" for each in CORE))
    print(said := (ran.stdout + ran.stderr).decode(errors="replace"))
    assert ran.returncode == 0 and int(re.search(r"(\d+) passed", said)[1]) > 1000

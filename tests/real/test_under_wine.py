"""The core of the first tier, on a Windows Python."""

import re
import warnings

import pytest
from support import wine

#: The rest needs Linux, git, or a package that does not load under wine 8, such as `mcp`.
CORE = """
    plans turns calls cache cli hosts/test_windows.py
    tools/test_tools.py tools/test_signatures.py batch/test_batches.py
    records/test_records.py records/test_run_log.py
""".split()  # noqa: SIM905


@pytest.mark.real
@pytest.mark.filterwarnings("default")
@pytest.mark.timeout(1500)
def test_the_core_passes_on_windows(downloads, download_environment, tmp_path):
    python = wine.install(downloads / "windows", download_environment)
    command = [
        "-m",
        "pytest",
        "-n",
        "2",
        "-q",
        "--tb=short",
        "--color=no",
        "-o",
        "cache_dir=C:/cache",
    ]
    command += [f"tests/{each}" for each in CORE]
    with wine.running(python, tmp_path / "wine") as run:
        status, said = run(*command)
        assert int(re.search(r"(\d+) passed", said)[1]) > 1000
        if status:  # Now and then wine fails to start a process, or takes over a second to.
            warnings.warn(
                f"These needed a second try: {re.findall('(?m)^(?:FAILED|ERROR) .*', said)}",
                stacklevel=1,
            )
            status, _ = run(*command, "--last-failed", "-n", "0")
    assert status == 0

"""Measures Thinkwell beside its peers and beside the barest Python: python tests/benchmarks

It prints a table, and exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import caching, copying, over_acp, over_http, real, scaling
from support.real_agents import install

GROUPS = {
    "acp": over_acp.rows,
    "http": over_http.rows,
    "scaling": scaling.rows,
    "caching": caching.rows,
    "copying": copying.rows,
    "real": lambda: real.rows(programs),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", help=f"among {', '.join(GROUPS)}; all by default")
groups = parser.parse_args().groups or list(GROUPS)
if unknown := set(groups) - GROUPS.keys():
    parser.error(f"there is no group {min(unknown)}")
if "real" in groups:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    programs = install(cache / "thinkwell-tests" / "agents", os.environ)

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=home)
    print("| Work | Thinkwell | Compared with | Ratio | Target |\n|---|---|---|---|---|")
    missed = 0
    for group in groups:
        os.chdir(tempfile.mkdtemp(dir=home))
        for row in GROUPS[group]():
            print(row, flush=True)
            missed += not row.is_met
sys.exit(1 if missed else 0)

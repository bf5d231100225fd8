"""Move each module of a package from os.path to pathlib, in parallel, until its tests pass.

    cp -r examples/legacy /tmp/legacy && python examples/migrate.py /tmp/legacy

Each edit is made in a private copy, and cached, so a run that was stopped asks only for the rest.
"""

import argparse
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import thinkwell


class Report(TypedDict):
    summary: Annotated[str, "One line, for a commit message"]


def migration(module: str) -> thinkwell.Plan[thinkwell.Edit[Report]]:
    return (
        agent.think(Report)
        .text(f"Rewrite {module} to use pathlib in place of os.path. Keep its behaviour.")
        .edit(folder)
        .check(lambda edit: edit.files == [module], f"Change {module}, and no other file.")
        .check_command([sys.executable, "-B", "-m", "unittest"], timeout=300)
    )


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
sources = sorted(folder.glob("*/*.py"))
modules = [str(path.relative_to(folder)) for path in sources if b"os.path" in path.read_bytes()]
if not modules:
    sys.exit(f"No module in a package under {folder} uses os.path.")

budget = thinkwell.Budget(tokens=5_000_000, tool_calls=300)
with thinkwell.open(
    "claude", permissions="all", cache=folder / ".edits.db", budget=budget
) as agent:
    edits = agent.map(migration, modules, errors="keep", retries=4, timeout=1800)

for index, error in edits.errors.items():
    print(f"{modules[index]} failed: {error}", file=sys.stderr)
if edits.errors:
    sys.exit("Nothing was applied. Run it again to retry just those.")
for edit in edits:
    print(edit.value["summary"], edit, sep="\n")
    edit.apply()
print(f"Applied {len(edits)} edits, for {budget.spent.tokens:,} tokens.")

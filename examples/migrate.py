"""Change each of a repository's files by a prompt, on a branch where every commit passes the tests.

    python examples/migrate.py ~/shop "Move {} to pathlib." "pytest -q" "src/*.py"

Stop it at any time. The next run goes on where it left off. Its cache and its log are in `.git`.
"""

import argparse
import subprocess
import sys

import thinkwell

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder")
parser.add_argument("prompt", help="{} stands for the file")
parser.add_argument("test", help="the command that each commit must pass")
parser.add_argument("files", nargs="+", help="their names or patterns, as git takes them")
parser.add_argument("--branch", default="migration")
given = parser.parse_args()

git = "git", "-C", given.folder
listing = subprocess.check_output([*git, "ls-files", "-z", "--", *given.files], text=True)
if not (files := listing.split("\0")[:-1]) or "{}" not in given.prompt:
    parser.error("give files that git tracks, and a prompt with {} in it")

job = (
    subprocess.check_output([*git, "rev-parse", "--absolute-git-dir"], text=True)[:-1] + "/migrate"
)

with thinkwell.open("claude", permissions="all", cache=f"{job}.db", log=f"{job}.jsonl") as agent:
    fix = agent.think(str).edit(given.folder, branch=given.branch).check_command(given.test)
    edits = agent.map(lambda file: fix.text(given.prompt.replace("{}", file)), files, errors="keep")

for index, error in edits.errors.items():
    print(f"{files[index]} failed: {error}", file=sys.stderr)
print(f"{sum(bool(edit and edit.commit) for edit in edits)} commits are on {given.branch}.")
sys.exit("Run it again to retry those that failed." if edits.errors else 0)

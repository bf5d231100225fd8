"""Review a project in a session of two turns: python examples/review.py [FOLDER]"""

import sys
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import thinkwell

SEVERITIES = ["low", "medium", "high"]


class Finding(TypedDict):
    file: Path
    problem: str
    severity: Literal["low", "medium", "high"]


class Fix(TypedDict):
    steps: Annotated[list[str], thinkwell.Field(min_items=1)]


folder = sys.argv[1] if len(sys.argv) > 1 else "."

with (
    thinkwell.open("claude") as agent,
    agent.create_session(cwd=folder, system_prompt="You review code, and change none.") as session,
):
    findings = session.think(list[Finding]).text("Find up to five problems in this project.").run()
    for finding in findings:
        print(f"[{finding['severity']}] {finding['file']}: {finding['problem']}")

    if findings:
        # Plain code picks the next question. The agent remembers what it has read.
        worst = max(findings, key=lambda finding: SEVERITIES.index(finding["severity"]))
        fix = session.think(Fix).text("How would you fix this one?").quote(worst["problem"]).run()
        for number, step in enumerate(fix["steps"], 1):
            print(f"{number}. {step}")

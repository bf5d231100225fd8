"""Review a Python file with two skills: python examples/skilled_review.py FILE

The team's checklist is a stored skill, which people edit as prose. Counting branches is a job for
code, so a virtual skill lends the agent a function for it.
"""

import ast
import sys
import tokenize
from pathlib import Path
from typing import Annotated, TypedDict

import thinkwell


class Finding(TypedDict):
    line: Annotated[int, thinkwell.Field(minimum=1)]
    problem: str
    fix: str


path = sys.argv[1] if len(sys.argv) > 1 else __file__
with tokenize.open(path) as file:
    source = file.read()


def count_branches() -> dict[str, int]:
    """Count the branches in each function of the file under review."""
    branching = ast.If | ast.For | ast.While | ast.ExceptHandler | ast.BoolOp
    return {
        node.name: sum(isinstance(inner, branching) for inner in ast.walk(node))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
    }


complexity = thinkwell.Skill(
    name="complexity",
    description="Measures how tangled each function is. Use it instead of guessing.",
    body="Call `count_branches`. Report a function only if it has more than ten.",
    tools=[count_branches],
)

with thinkwell.open("claude", permissions="none") as agent:
    findings = (
        agent.think(list[Finding])
        .skill(Path(__file__).parent / "skills" / "code-review")
        .skill(complexity)
        .text("Review this file.")
        .code(source, "python")
        .stream()
        .show()
    )

for finding in findings:
    print(f"{Path(path).name}:{finding['line']}: {finding['problem']} Fix: {finding['fix']}")

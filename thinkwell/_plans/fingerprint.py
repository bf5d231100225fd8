"""A plan's share of its cache key: all in the plan that its answer depends on.

It leaves out Thinkwell's own wording, so that a release which rewords a prompt keeps its hits.
Any change to what it holds loses every stored answer.
"""

from collections.abc import Sequence

from thinkwell._skills import LoadedSkill, file_digests
from thinkwell._tools.tool import Tool
from thinkwell._util.json import Json

from .parts import PlanParts


def fingerprint(parts: PlanParts, agents_tools: Sequence[Tool]) -> Json:
    return {
        "text": parts.text(),
        "images": [image.image_url for image in parts.images],
        "schema": parts.checker.schema,
        "tools": [_tool(tool) for tool in (*agents_tools, *parts.tools)],
        "skills": [_skill(skill) for skill in parts.skills],
    }


def _tool(tool: Tool) -> Json:
    return {
        "name": tool.spec.name,
        "description": tool.spec.description,
        "input": tool.spec.schema,
        "output": tool.output and tool.output.schema,
        "advertised": tool.advertised,
    }


def _skill(skill: LoadedSkill) -> Json:
    return {
        "name": skill.name,
        "description": skill.description,
        "body": skill.body,
        "tools": [_tool(tool) for tool in skill.tools],
        "files": file_digests(skill.folder) if skill.folder else {},
    }

"""A plan's share of its cache key: all in the plan that its answer depends on.

It leaves out Thinkwell's own wording, so that a release which rewords a prompt keeps its hits.
Any change to what it holds loses every stored answer.
"""

from collections.abc import Sequence

from thinkwell._schema.references import wrap
from thinkwell._skills import LoadedSkill, file_digests
from thinkwell._tools.tool import Tool
from thinkwell._util.json import Json
from thinkwell._values.items import Image
from thinkwell._values.stored_items import item_to_json

from .parts import PlanParts


def fingerprint(parts: PlanParts, agents_tools: Sequence[Tool]) -> Json:
    def of_tool(tool: Tool) -> Json:
        takes = tool.input.schema
        return {
            "name": tool.spec.name,
            "description": tool.spec.description,
            "input": wrap(takes, tool.input_key) if tool.input_key else takes,
            "output": tool.output and tool.output.schema,
            "advertised": tool.advertised,
        }

    def of_skill(skill: LoadedSkill) -> Json:
        return {
            "name": skill.name,
            "description": skill.description,
            "body": skill.body,
            "tools": list(map(of_tool, skill.tools)),
            "files": file_digests(skill.folder) if skill.folder else {},
        }

    attached = [each.content for each in parts.attachments]
    facts: Json = {
        "text": parts.text(),
        "images": [each.image_url for each in attached if isinstance(each, Image)],
        "schema": parts.checker.schema,
        "tools": list(map(of_tool, (*agents_tools, *parts.tools))),
        "skills": list(map(of_skill, parts.skills)),
    }
    if any(each.is_file for each in parts.attachments):
        facts["files"] = [(each.offset(), item_to_json(each.content)) for each in parts.attachments]
    return facts

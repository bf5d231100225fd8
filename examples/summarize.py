"""Summarize a file: python examples/summarize.py README.md"""

import argparse
from pathlib import Path
from typing import Annotated, TypedDict

import thinkwell


class Summary(TypedDict):
    """A summary of content."""

    title: Annotated[str, "A brief title"]
    points: Annotated[list[str], "The key points"]
    word_count: Annotated[int, thinkwell.Field("Words in the original", minimum=0)]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
try:
    document = parser.parse_args().file.read_text(encoding="utf-8-sig")
except (OSError, UnicodeDecodeError) as error:
    parser.error(f"give a readable UTF-8 text file: {error}")

with thinkwell.open("claude") as agent:
    summary = agent.think(Summary).text("Summarize this:").quote(document).run()

print(f"{summary['title']} ({summary['word_count']} words)")
for point in summary["points"]:
    print(f"- {point}")

"""Judge the tone of a text: python examples/sentiment.py "I love it" """

import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import thinkwell


@dataclass
class Sentiment:
    """The tone of a text."""

    tone: Literal["positive", "negative", "neutral"]
    confidence: Annotated[float, thinkwell.Field(minimum=0, maximum=1)]
    reason: Annotated[str, "One sentence"]


text = " ".join(sys.argv[1:]) or "The parcel came a week late, but support was lovely about it."

with thinkwell.open("claude", permissions="none") as agent:
    sentiment = agent.think(Sentiment).text("Judge the tone of this text:").quote(text).run()

print(f"{sentiment.tone} ({sentiment.confidence:.0%}): {sentiment.reason}")

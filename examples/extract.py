"""Extract a typed record from a sentence, with a small model that runs in this process.

python examples/extract.py ["A sentence about a person." ...]
THINKWELL_AGENT=claude python examples/extract.py
"""

import re
import sys
from dataclasses import astuple, dataclass

import thinkwell


@dataclass
class Person:
    name: str
    age: int
    city: str


def extract(agent: thinkwell.Agent, sentence: str) -> Person:
    def is_stated(person: Person) -> bool:
        """A model this small makes up what is missing, so hold it to the text."""
        words = [re.findall(r"\w+", str(value)) for value in astuple(person)]
        return all(each and {*each} <= {*re.findall(r"\w+", sentence)} for each in words)

    plan = agent.think(Person).text("Extract the person from this:").quote(sentence)
    return plan.check(is_stated, "Give only what the text says.").run()


sentences = sys.argv[1:] or ["Maria Lopez is 34 years old and lives in Lisbon.", "It is raining."]

with thinkwell.open("local:HuggingFaceTB/SmolLM2-135M-Instruct") as agent:
    for sentence in sentences:
        try:
            print(extract(agent, sentence))
        except thinkwell.ResultError:
            print(f"No person in {sentence!r}")

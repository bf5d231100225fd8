"""Extract a typed record from a sentence, with a small model that runs in this process.

python examples/extract.py ["A sentence about a person." ...]
THINKWELL_AGENT=claude python examples/extract.py
"""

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
        return all(str(value) in sentence for value in astuple(person))

    plan = agent.think(Person).text("Extract the person from this:").quote(sentence)
    return plan.check(is_stated, "Give only what the text says.").run()


sentences = sys.argv[1:] or ["Maria Lopez is 34 years old and lives in Lisbon.", "It is raining."]

with thinkwell.open("local:HuggingFaceTB/SmolLM2-135M-Instruct") as agent:
    for sentence in sentences:
        try:
            print(extract(agent, sentence))
        except thinkwell.ResultError:
            print(f"No person in {sentence!r}")

"""Extract a typed record from a sentence, with a small model that runs in this process.

python examples/extract.py ["A sentence about a person."]
THINKWELL_AGENT=claude python examples/extract.py
"""

import sys
from dataclasses import dataclass

import thinkwell


@dataclass
class Person:
    name: str
    age: int
    city: str


sentence = " ".join(sys.argv[1:]) or "Maria Lopez is 34 years old and lives in Lisbon."

with thinkwell.open("local:HuggingFaceTB/SmolLM2-135M-Instruct") as agent:
    person = agent.think(Person).text("Extract the person from this:").quote(sentence).run()

print(person)

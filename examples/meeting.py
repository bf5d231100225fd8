"""Find a meeting slot from what people wrote: python examples/meeting.py

A model reads prose well and searches badly. So it only turns each note into typed constraints, and
plain Python finds the slot.
"""

import sys
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import thinkwell

Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
Hour = Annotated[int, thinkwell.Field(minimum=9, maximum=17)]

NOTES = [
    "Mornings only, and I'm away on Monday.",
    "Any time after 11, except Tuesday, when I teach all day.",
    "The second half of the week is best. Not Wednesday before lunch.",
]


@dataclass
class Free:
    """A stretch of working time, 9:00 to 17:00, in which the writer can meet."""

    day: Day
    start: Hour
    end: Hour

    def __post_init__(self) -> None:
        if self.start >= self.end:  # The agent is told, and tries again.
            raise ValueError("start must come before end")


def hours(stretches: list[Free]) -> set[tuple[Day, int]]:
    return {(free.day, hour) for free in stretches for hour in range(free.start, free.end)}


with thinkwell.open("claude", permissions="none") as agent:
    read = agent.think(list[Free]).text("When is the writer of this note free next week?")
    calendars = [hours(read.quote(note, "note").run()) for note in NOTES]

shared = set.intersection(*calendars)
if not shared:
    sys.exit("No hour suits everyone.")
day, hour = min(shared, key=lambda slot: (get_args(Day).index(slot[0]), slot[1]))
print(f"Meet on {day} at {hour}:00.")

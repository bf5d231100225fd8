"""Lend the agent a function, and watch it work: python examples/greeting.py"""

from datetime import datetime
from typing import TypedDict

import thinkwell


class Greeting(TypedDict):
    message: str


def current_time() -> datetime:
    """Return the user's local date and time."""
    return datetime.now().astimezone()


with thinkwell.open("claude") as agent:
    plan = agent.think(Greeting).text("Write a greeting that suits the time of day.")
    with plan.tool(current_time).stream() as stream:
        for event in stream:
            if event.type == "message":
                print(event.text, end="", flush=True)
            elif event.type == "tool_start":
                print(f"\n[{event.title}]")
        print(f"\n{stream.result()['message']}")

"""Records what a release stores, into a folder that `test_released.py` then reads.

PYTHONPATH=CLONE_OF_THE_RELEASE:tests python tests/released/record.py tests/released/COMMIT
"""

import json
import sys
from pathlib import Path

from support.model_server import ModelServer, arguments_for
from support.stored import cached_plans, pickled_values, public_surface

import thinkwell


def record(folder, server):
    def create(**options):
        return thinkwell.Agent.create(**arguments_for("openai", server.url), **options)

    folder.mkdir(exist_ok=True)
    with create(cache=folder / "answers.db", instructions="Be exact.") as agent:
        for plan, answer, value in cached_plans(agent).values():
            server.play(json.dumps(answer))
            assert plan.run(retries=0) == value
    (folder / "values.pickle").write_bytes(pickled_values(create, server))
    (folder / "surface.json").write_text(json.dumps(public_surface(), indent=1) + "\n")


if __name__ == "__main__":
    with ModelServer() as server:
        record(Path(sys.argv[1]), server)
    print(f"Recorded with {thinkwell.__file__}")

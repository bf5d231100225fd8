"""Run a batch on a Dask cluster, with one agent on each worker.

pip install "dask[distributed]"
python examples/cluster.py [SCHEDULER_ADDRESS]

Without an address it starts two workers on this machine. Each worker needs Thinkwell and a
signed-in agent.
"""

import sys
from typing import Literal

from dask.distributed import Client, LocalCluster, WorkerPlugin, get_worker

import thinkwell

REVIEWS = ["Superb.", "It broke in a day.", "Fine, I suppose.", "Never again.", "I love it."]
CHUNK = 2


class AgentPlugin(WorkerPlugin):
    """An agent cannot be sent to a worker, so each worker opens its own."""

    name = "thinkwell"

    def setup(self, worker):
        self.agent = thinkwell.open("claude", permissions="none")

    def teardown(self, worker):
        self.agent.close()


def rate(reviews: list[str]) -> list[str]:
    agent = get_worker().plugins["thinkwell"].agent
    plan = agent.think(Literal["good", "bad", "mixed"]).text("How does this reviewer feel?")
    return agent.map(plan.quote, reviews, progress=False)


def main(client: Client) -> None:
    client.register_plugin(AgentPlugin())
    chunks = [REVIEWS[start : start + CHUNK] for start in range(0, len(REVIEWS), CHUNK)]
    ratings = [rating for chunk in client.gather(client.map(rate, chunks)) for rating in chunk]
    for review, rating in zip(REVIEWS, ratings, strict=True):
        print(f"{rating}: {review}")


if __name__ == "__main__":
    if sys.argv[1:]:
        with Client(sys.argv[1]) as client:
            main(client)
    else:
        local = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
        with local, Client(local) as client:
            main(client)

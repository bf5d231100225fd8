"""Injected faults. Each ends in time, in the right result or a ThinkwellError."""

import functools
import gc
import itertools
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from support.dialects import Say
from support.faults import FREEZE, KILL, OVERDUE, TIMEOUT, interrupted
from support.host import agent_command, script
from support.model_server import APIS, ModelServer, arguments_for

import thinkwell

pytestmark = pytest.mark.timeout(1800, method="thread")

GARBLES = [
    r"write(b'\x00\xff{{\n')",
    'write(b\'{"jsonrpc": "2.0", "id\')',
    "write(b'[' * 100_000 + b'\\n')",
    "[write(json.dumps({'id': n, 'result': [n]}).encode() + b'\\n') for n in range(9)]",
    "[write(json.dumps({'id': n, 'error': 7}).encode() + b'\\n') for n in range(9)]",
    "os.close(0)",
    "os.close(1)",
]
METHODS = [
    "initialize",
    "session/new",
    "session/set_config_option",
    "session/prompt",
    "session/cancel",
    "session/close",
]
STEPS = ["say('Hm')", "ask('read')", "doubled = int(call('double', number=21))", "answer(doubled)"]


def plan_for(thinker, steps=STEPS):
    return (
        thinker.think(int)
        .text(script("\n".join(steps)))
        .tool("double", "", lambda number: 2 * number)
    )


def test_an_agent_that_dies_freezes_or_garbles(trials, scale):
    def fault(chance):
        harm, steps, behaviour = chance.choice([KILL, FREEZE, chance.choice(GARBLES)]), [*STEPS], {}
        if chance.random() < 0.55:
            behaviour["on_message"] = (
                f"if message.get('method') == {chance.choice(METHODS)!r}: {harm}"
            )
        else:
            steps.insert(chance.randint(0, len(steps)), harm)
        opened = []

        def start():
            opened.append(thinkwell.open(cmd=agent_command(**behaviour), timeout=1))
            opened.append(opened[0].create_session() if chance.random() < 0.4 else opened[0])
            return 42

        trials.attempt(start)
        for thinker in opened[1:] * 2:
            trials.attempt(lambda t=thinker: plan_for(t, steps).run(timeout=TIMEOUT, model="small"))
        for each in opened:
            each.close()

    trials.run(scale(15, 300), fault)


@contextmanager
def some_agent(chance):
    """The scripted agent or a model, which both double 21 through the tool."""

    def reply(seen):
        if "accepted" not in "".join(seen.results[-1:]) and "42" in "".join(seen.results[-1:]):
            return [Say("Hm."), seen.call("return_result", result=42)]
        return [seen.call("double", number=21)]

    with ModelServer() as server:
        server.otherwise = reply
        if chance.random() < 0.6:
            agent = thinkwell.open(cmd=agent_command(), permissions=lambda request: True)
        else:
            agent = thinkwell.Agent.create(**arguments_for(chance.choice(list(APIS)), server.url))
        with agent:
            yield agent


def test_cancel_and_close_at_random_moments(trials, scale):
    def fault(chance):
        with some_agent(chance) as agent:
            thinker = agent.create_session() if chance.random() < 0.5 else agent
            streams = [plan_for(thinker).stream()]
            streams[0].result()
            stop = chance.choice([agent.close, thinker.close, *[lambda: streams[-1].cancel()] * 2])
            timer = threading.Timer(chance.uniform(0, 0.012), stop)
            timer.start()
            trials.attempt(
                lambda: streams.append(plan_for(thinker).stream()) or streams[-1].result()
            )
            timer.join()
            if stop not in (agent.close, thinker.close):
                assert plan_for(thinker).run() == 42

    trials.run(scale(20, 250), fault)


# Python drops an interrupt that lands in a finalizer, and one may cost a socket its `close`.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_random_moments(trials, scale):
    def fault(chance):
        with suppress(KeyboardInterrupt):
            start = functools.partial(thinkwell.open, cmd=agent_command())
            interrupted(start, chance.uniform(1e-4, 0.01)).close()
        with some_agent(chance) as agent:
            thinker = agent.create_session() if chance.random() < 0.5 else agent
            plan = plan_for(thinker)
            plan.run()
            actions = [
                plan.run,
                lambda: plan.stream().result(),
                lambda: max(agent.map(plan_for, [agent] * 3)),
            ]
            for _ in range(10):
                action, seconds = chance.choice(actions), 10 ** chance.uniform(-4.5, -2)
                trials.attempt(lambda a=action, s=seconds: interrupted(a, s), KeyboardInterrupt)
                assert plan.run(timeout=OVERDUE) == 42

    trials.run(scale(10, 250), fault)
    gc.collect()


def test_http_connections_that_are_cut(trials, scale):
    def cut(chance, seen):
        wire = b"".join(seen.wire([Say('{"result": 42}')]))
        ending = chance.choice([[None], [], [chance.randbytes(9), None], map(time.sleep, [1])])
        return itertools.chain([wire[: chance.randint(1, len(wire))]], ending)

    def fault(chance):
        with ModelServer() as server:
            server.otherwise = '{"result": 42}'
            with thinkwell.Agent.create(
                **arguments_for(chance.choice(list(APIS)), server.url)
            ) as agent:
                plan = chance.choice([agent, agent.create_session()]).think(int)
                plan.run()
                hang_up = lambda seen: server.hang_up() or "Lost."  # noqa: E731
                server.play(chance.choice([hang_up, *[lambda seen: cut(chance, seen)] * 3]))
                start = chance.choice([plan.run, lambda **options: plan.stream(**options).result()])
                trials.attempt(lambda: start(timeout=TIMEOUT))
                assert plan.run() == 42

    trials.run(scale(15, 200), fault)

"""What was written against a release, or stored by one, keeps working."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from support.host import run_python
from support.stored import cached_plans, public_surface

import thinkwell

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/surface.json")]
#: The model was shown only numbers for these, so its answer was a guess.
WRONGLY_ASKED = {"2576afb": ("numbered enum", "int enum")}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def values(release):
    return pickle.loads((release / "values.pickle").read_bytes())


def test_every_name_and_argument_is_still_there(release):
    today = public_surface()
    for name, released in json.loads((release / "surface.json").read_text()).items():
        assert name in today
        if released is not None:
            # An argument may gain a default.
            relaxed = {each: each.replace(" required", " None") for each in released}
            released = [each if each in today[name] else relaxed[each] for each in released]
            by_position = [each for each in released if "KEYWORD_ONLY" not in each]
            assert today[name][: len(by_position)] == by_position, name
            assert set(released) <= set(today[name]), name
            assert not [new for new in {*today[name]} - {*released} if "required" in new], name


def test_cached_plans_still_hit(release, create):
    cache = shutil.copy(release / "answers.db", "answers.db")
    agent = create(cache=cache, cache_mode="replay", instructions="Be exact.")
    for name, (plan, _, value) in cached_plans(agent).items():
        if name in WRONGLY_ASKED.get(release.name, ()):
            with pytest.raises(thinkwell.CacheError, match="has no answer"):
                plan.run()
        else:
            assert plan.run() == value, name


def test_a_pickle_loads_before_thinkwell_is_imported(release):
    load = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['response'].output_text)"
    assert run_python("-c", load, release / "values.pickle").stdout == "Rain.\n"


def test_a_pickled_response_and_history(values, create, server):
    response, history = values["response"], values["history"]
    assert isinstance(response, thinkwell.Response)
    assert (response.output_text, response.status) == ("Rain.", "completed")
    assert response.usage.total_tokens > 0
    assert history[1:] == list(response.output)

    create().run_direct([*history, {"role": "user", "content": "And tomorrow?"}])
    assert server.requests[0].results == ["Rain"]
    assert "c2lnbmVk" in server.requests[0].text


def test_pickled_results_and_errors(values):
    results, progress = values["results"], values["progress"]
    assert (type(results), results) == (thinkwell.Results, [1, None])
    [(index, error)] = results.errors.items()
    assert (index, type(error), error.value) == (1, thinkwell.ResultError, "two")
    assert error.problems == ["$: 'two' is not of type 'integer'"]
    assert (type(progress), progress.done, progress.failed) == (thinkwell.Progress, 2, 1)
    assert (values["batch error"].index, values["batch error"].results) == (0, [None])
    assert type(values["fatal error"]) is thinkwell.AgentError


def test_pickled_events_and_settings(values):
    kinds = [event.type for event in values["events"]]
    assert kinds == ["message", "tool_start", "tool_update", "tool_done"]
    assert values["response events"][-1].response.output_text == "Yes."
    assert values["request"] == thinkwell.PermissionRequest("Edit a", "edit", {"path": "a"})
    assert values["request"].paths == ()
    assert values["skill"] == thinkwell.Skill("tone", "How to write.", "Be brief.")
    assert values["field"] == thinkwell.Field("Age", minimum=0)

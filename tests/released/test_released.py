"""What was written against a release, or stored by one, keeps working."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.folders import contents, write_files
from support.host import run_python
from support.stored import (
    CODING_AGENT,
    EDITED_SHOP,
    RECORDED_IN,
    SHOP,
    UNPICKLABLE,
    cached_plans,
    coding_plans,
    edit_plan,
    one_of_each_class,
    pickled_values,
    public_classes,
    public_surface,
)

import thinkwell


def releases_with(file_name):
    folders = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{file_name}"))
    assert folders
    return pytest.fixture(params=folders, ids=lambda folder: folder.name)


#: The plans for which the model now sees another schema than it did in that release.
CHANGED_SCHEMAS = {
    "2576afb": (
        *("defaults", "tool", "typed tool", "notes", "pydantic notes", "nested schema"),
        *("numbered enum", "int enum", "recursive union", "generic", "expression", "two classes"),
    )
}


@releases_with("surface.json")
def release(request):
    return request.param


@releases_with("runs.jsonl")
def later_release(request):
    """One that had edits and logs."""
    return request.param


@pytest.fixture
def instances(later_release):
    """One of each public class. Their paths are moved to the test's own folder."""

    def moved(*parts):
        path = Path(*parts)
        is_recorded = path.is_relative_to(RECORDED_IN)
        return Path.cwd() / path.relative_to(RECORDED_IN) if is_recorded else path

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return moved if name == "PosixPath" else super().find_class(module, name)

    with open(later_release / "classes.pickle", "rb") as file:
        return Unpickler(file).load()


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
        if name in CHANGED_SCHEMAS.get(release.name, ()):
            with pytest.raises(thinkwell.CacheError, match="has no answer"):
                plan.run()
        else:
            assert plan.run() == value, name


def test_writing_to_a_cache_keeps_every_row(release, create, server):
    def rows():
        with closing(sqlite3.connect("answers.db")) as database:
            return set(database.execute("SELECT key, answer, saved FROM answers"))

    shutil.copy(release / "answers.db", "answers.db")
    stored, agent = rows(), create(cache="answers.db", instructions="Be exact.")
    for plan, answer, value in cached_plans(agent).values():
        server.otherwise = json.dumps(answer)
        assert plan.run(cache_mode="resume") == value
    assert len(server.requests) == len(CHANGED_SCHEMAS.get(release.name, ()))
    server.otherwise = "1"
    assert agent.think(int).text("A new question").run() == 1 and stored < rows()


def test_a_coding_agents_cached_plans_and_edit_still_hit(later_release, temporary):
    cache = shutil.copy(later_release / "answers.db", "answers.db")
    replaying = {"cmd": CODING_AGENT, "cache": cache, "cache_mode": "replay"}
    with thinkwell.open(**replaying) as agent:
        for plan, value in coding_plans(agent):
            assert plan.run() == value
    with thinkwell.open(**replaying, permissions="all") as agent:
        edit = edit_plan(agent).run()
    edit.apply()
    assert (edit.value, contents("shop")) == ("Done", EDITED_SHOP)


def test_a_log_is_still_read(later_release):
    def log(*arguments):
        ran = run_python("-m", "thinkwell", "log", later_release / "runs.jsonl", *arguments)
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout

    assert "6 runs, 1 failed, 2 cached" in log()
    assert "Tool: shout" in log(3) and "+two" in log(6)
    assert all(step in log(5) for step in ("Denied: rm -r build", "Rejected answer", "ResultError"))
    assert "6 runs" in log("--html", "page.html")


def test_every_class_that_can_be_pickled_still_loads(instances):
    newer = {thinkwell.Score, thinkwell.types.Miss, thinkwell.types.Comparison}
    assert {type(each) for each in instances.values()} | newer == public_classes() - UNPICKLABLE
    run, declined = instances["Run"], instances["DeclinedError"]
    assert (run.value, run.rejected[0].value, run.events[0].text) == (1, "x", "Hm")
    assert run.to_dict()["value"] == 1 and "Rejected answer" in str(run)
    assert (declined.reason, declined.value) == ("No data", 1)
    assert instances["EditError"].files == ["a.txt"]
    assert repr(instances["Fake"].unplayed) == "[call('shout', text='a')]"


def test_a_new_pickle_names_only_public_modules(create, server, open_scripted, temporary):
    values = pickle.loads(pickled_values(create, server))
    instances = one_of_each_class(values, open_scripted(permissions="all"))
    instances["Edit"].apply()
    assert {type(each) for each in instances.values()} == public_classes() - UNPICKLABLE
    assert b"thinkwell._" not in pickle.dumps(instances)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(thinkwell.schema_of({"type": "integer"}))


@pytest.mark.parametrize("is_pickled_again", [False, True])
def test_a_pickled_edit_still_applies(instances, is_pickled_again):
    edit = pickle.loads(pickle.dumps(instances["Edit"])) if is_pickled_again else instances["Edit"]
    write_files("shop", SHOP)
    edit.apply()
    assert (edit.files, contents("shop")) == (["a.txt", "old.txt", "run.sh"], EDITED_SHOP)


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

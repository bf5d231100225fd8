"""Runs every example, and every Python block in the README and the manual."""

import ast
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support.chatting import chat_on_two_workers
from support.folders import git, write_files
from support.host import PNG, ROOT, agent_command, eventually, is_running, run_python
from support.invent import invent

EXAMPLES = ROOT / "examples"
PAGES = [ROOT / "README.md", *sorted((ROOT / "thinkwell" / "docs").glob("*.md"))]
GREETING = "say('Looking.'); update('tool_call', toolCallId='a', title='Clock'); "

RUNS = {
    "summarize.py": ([ROOT / "README.md"], None, "sample (0 words)\n- sample\n"),
    "sentiment.py": (["Great!"], None, "positive (0%): sample\n"),
    "greeting.py": (
        [],
        GREETING + "answer({'message': 'The 2' + call('current_time')[1] + '00s'})",
        "Looking.\n[Clock]\n\nThe 2000s\n",
    ),
    "skilled_review.py": (
        [EXAMPLES / "meeting.py"],
        """
rules = call('read_skill_file', skill_name='code-review', path='references/checklist.md')
counts = call('call_skill_tool', skill_name='complexity', tool_name='count_branches')
answer([{'line': 1, 'problem': rules[:11], 'fix': str(json.loads(counts)['__post_init__'])}])
""",
        "meeting.py:1: # Checklist Fix: 1\n",
    ),
    "meeting.py": (
        [],
        """
answer([{'day': 'Friday', 'start': 12, 'end': 9}])
start, end = (9, 12) if 'Mornings' in self.text else (11, 17)
answer([{'day': day, 'start': start, 'end': end} for day in ('Friday', 'Thursday')])
""",
        "Meet on Thursday at 11:00.\n",
    ),
    "extract.py": (
        [],
        "answer({'name': 'Maria Lopez', 'age': 34, 'city': 'Lisbon'})",
        "Person(name='Maria Lopez', age=34, city='Lisbon')\nNo person in 'It is raining.'\n",
    ),
    "review.py": ([], None, "[low] sample: sample\n1. sample\n"),
}


TESTED_APART = {"cluster.py", "migrate.py", "chat.py", "triage.py"}


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - TESTED_APART)
)
def test_an_example(any_agent, name):
    arguments, agent_script, expected = RUNS[name]
    env = {"AGENT_SCRIPT": agent_script or "improvise()"}
    ran = run_python("-W", "error", EXAMPLES / name, *arguments, env=env)
    assert (ran.stdout, ran.stderr) == (expected, "")


def test_the_cluster_example_has_one_agent_on_each_worker(any_agent, journal):
    agent_script = "answer('good' if 'love' in self.text else 'mixed')"
    ran = run_python(EXAMPLES / "cluster.py", env={"AGENT_SCRIPT": agent_script})
    assert ran.stdout.endswith("mixed: Never again.\ngood: I love it.\n"), ran.stderr
    assert len(set(journal.values("parent"))) == 2
    eventually(lambda: not any(map(is_running, journal.pids())))


def test_the_triage_example_picks_the_better_prompt_and_lists_the_doubtful(any_agent):
    agent_script = """
task = self.text.partition("Classify")[2]
kind = "billing" if "charged" in task and "invoice" in self.text else "bug"
if "discount" in task and not os.path.exists(mark := os.environ["AGENT_JOURNAL"] + ".asked"):
    kind = open(mark, "w").close() or "question"
answer({"kind": kind, "urgent": False})
"""
    command = EXAMPLES / "triage.py", EXAMPLES / "tickets.csv", "out.csv"
    said = run_python("-W", "error", *command, env={"AGENT_SCRIPT": agent_script}).stdout
    assert "Plain: 1 of 4 right" in said and "With examples: 2 of 4 right" in said
    assert "1 won, 0 lost" in said and re.findall("look at '(.{15})", said) == ["Is the discount"]
    rows = Path("out.csv").read_text().splitlines()
    assert rows[1].endswith("billing,no,,") and "yearly?,billing,False,0.66" in rows[7]


def test_the_triage_example_retries_only_what_failed(any_agent, journal, tmp_path):
    (tmp_path / "in.csv").write_bytes("\ufeffid,text \r\n1,Good é\r\n\r\n2,Bad\r\n".encode())
    command = EXAMPLES / "triage.py", "in.csv", "out.csv"
    first = run_python(*command, env={"AGENT_SCRIPT": "assert 'Good' in self.text; improvise()"})
    assert first.returncode == 1 and "2,Bad,,,0.0," in (tmp_path / "out.csv").read_text("utf-8")
    assert run_python(*command).returncode == 0 and len(journal.prompts()) == 5
    written = (tmp_path / "out.csv").read_text("utf-8-sig")
    assert (
        written
        == "id,text,kind,urgent,agreement,error\n1,Good é,bug,True,1.0,\n2,Bad,bug,True,1.0,\n"
    )


@pytest.mark.parametrize("separator", ";\t")
def test_the_triage_example_reads_what_excel_saves(any_agent, separator):
    saved = "id;Text;;\r\n-1;=1+1;;\r\n2;Late, again;;\r\n;;;\r\n".replace(";", separator)
    Path("in.csv").write_bytes(saved.encode("utf-8-sig"))
    assert run_python(EXAMPLES / "triage.py", "in.csv", "out.csv").returncode == 0
    written = "id;Text;kind;urgent;agreement;error\n-1;'=1+1;bug;True;1.0;\n"
    written += "2;Late, again;bug;True;1.0;\n"
    assert Path("out.csv").read_text("utf-8") == "\ufeff" + written.replace(";", separator)


def make_shop(files):
    write_files("shop", files)
    git("shop", "init"), git("shop", "add", "."), git("shop", "commit", "-m", "First")
    git("shop", "config", "user.name", "Ada"), git("shop", "config", "user.email", "a@localhost")


def test_the_migrate_example_lands_what_passes_the_tests(any_agent):
    agent_script = r"""
module = self.text.split()[1]
for line in ("1 / 0", "# Done"):
    shell(f"echo '{line}' > {module}")
    answer("Changed")
"""
    make_shop({"a.py": "", "b.py": "", "test_all.py": "import a, b"})
    test = shlex.join([sys.executable, "-B", "test_all.py"])
    for source in (agent_script, "os._exit(1)"):
        arguments = EXAMPLES / "migrate.py", "shop", "Mend {} now.", test, "?.py"
        ran = run_python(*arguments, env={"AGENT_SCRIPT": source})
        assert (ran.stdout, ran.returncode) == ("2 commits are on migration.\n", 0), ran.stderr
    assert git("shop", "show", "migration:a.py", "migration:b.py") == "# Done\n" * 2


def test_the_chat_example_keeps_its_thread_on_two_workers(journal, monkeypatch):
    lasting = agent_command(
        capabilities={"loadSession": True}, keeps_sessions_in=str(journal.path.parent)
    )
    monkeypatch.setenv("THINKWELL_AGENT_CMD", shlex.join(lasting))
    monkeypatch.setenv("AGENT_SCRIPT", "answer(''.join(text[:3] for text in self.history))")
    with chat_on_two_workers() as ask:
        assert [ask(text) for text in ("one", "two", "<b>")] == ["one", "onetwo", "onetwo&lt;b&gt;"]
    assert len(set(journal.values("parent"))) == 2
    eventually(lambda: not any(map(is_running, journal.pids())))


def improvise(seen):
    """Stand in for OpenAI, for the blocks that use `Agent.create`."""
    if "weather" in seen.tools and not seen.results:
        return [seen.call("weather", city="Paris")]
    if form := seen.body.get("text", {}).get("format"):
        return json.dumps(invent(form.get("schema", {"type": "object"})))
    return "Done."


#: What the agent does for the examples that show their output. The first phrase in a prompt wins.
SCRIPTS = {
    "Sort this message": "answer({'kind': 'billing', 'summary': 'Order 7 was charged twice.'})",
    "How much must we refund": "answer(json.loads(call('charges', order=7))[0])",
    "Which tests fail?": "call('give_up', reason='I may not run the tests.')",
    "Give null if it is not said": "answer(None)",
    "support ticket.\n<quote>\nI was": "answer({'kind': 'billing', 'urgent': False})",
    "this ticket.\n<quote>\nI was": "answer('billing')",
    "Where is my invoice?": (
        "is_first = 'blank' in self.text and not os.path.exists('voted') and open('voted', 'w');"
        "answer('bug' if is_first else 'billing')"
    ),
    "Review this checkout": "answer([{'file': 'tax.py', 'problem': 'The rate is applied twice.'}])",
    "Which is the oldest Python": "answer('3.10')",
    "Was it paid?": "answer(call('refund', order=7, amount=20) == 'Paid.')",
    "Audit every file": "hang()",
    "List the tasks": "answer([dict(owner='Ada', hours=8, priority='high', due='2027-05-01')])",
    "ship ten nuts": "answer(int(call('in_stock', part='nut')) >= 10)",
    "Add the rate": "shell('echo RATE = 0.2 >> tax.py'); answer('Added RATE.')",
    "Move tax.py": "shell('echo import pathlib >> tax.py'); answer('Moved.')",
    "Find bugs in parser.py": (
        "update('tool_call', toolCallId='1', kind='read', status='completed',"
        "locations=[{'path': os.path.abspath('parser.py')}]); answer([])"
    ),
    "How many Python files": "ask('execute', 'find . | wc -l'); answer('a dozen'); answer(12)",
    "Why does the build fail": (
        "[update('tool_call', toolCallId=str(n)) for n in range(40)]; hang()"
    ),
    "by the style guide": (
        "ask('read', 'Read ../style.md', locations=[{'path': os.path.abspath('../style.md')}]);"
        "answer('Mended.')"
    ),
    "have no tests?": (
        "say('I will look.'); update('tool_call', toolCallId='1', title='List tests');"
        "answer(['tax.py'])"
    ),
    "How many lamps": "answer(int(re.search('[0-9]+', call('in_stock', product='lamp'))[0]))",
}
OUTPUT = re.compile(r"^```python\n(?:(?!```).)*^```\n\n```text\n(.*?)^```", re.DOTALL | re.M)


def test_troubleshooting_is_headed_by_real_messages():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "thinkwell").rglob("*.py")]
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    said = "\n".join(str(node.value) for node in nodes)
    headings = re.findall(
        "^## (.*)", (ROOT / "thinkwell/docs/troubleshooting.md").read_text(), re.M
    )
    assert (
        headings and [it for each in headings for it in each.split(" … ") if it not in said] == []
    )


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(any_agent, server, page, tmp_path):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    assert page.name in ("README.md", "SKILL.md") or f"/{page.name})" in PAGES[0].read_text()
    shutil.copy(ROOT / "README.md", tmp_path)
    shutil.copytree(EXAMPLES / "skills", tmp_path / "skills")
    (tmp_path / "chart.png").write_bytes(PNG)
    if '"shop"' in text:
        make_shop({"cart.py": "", "tax.py": "", "test_all.py": "def test_it(): import cart, tax"})
    program = tmp_path / "page.py"
    program.write_text("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.M)))
    server.otherwise = improvise
    env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "dummy"}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    scripts = f"(source for phrase, source in {SCRIPTS!r}.items() if phrase in self.text)"
    env["AGENT_SCRIPT"] = f"exec(next({scripts}, 'improvise()'))"
    ran = run_python("-W", "error", program, env=env, input="no\n")
    assert ran.returncode == 0, ran.stderr
    for shown in OUTPUT.findall(text):
        assert shown in ran.stdout

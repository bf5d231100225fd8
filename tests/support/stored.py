"""What a user of a release might have stored, and what that release's public names looked like.

`tests/released/record.py` writes these with a release, and the tests read them with today's code.
Changing a plan here loses its recorded answer, so only add to them.
"""

import inspect
import pickle
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import pydantic
from typing_extensions import Doc, NotRequired, TypedDict, is_typeddict

import thinkwell
from thinkwell import Field, testing

from .dialects import Call, Say, Think
from .folders import doing, write_files
from .host import PNG, script

T = TypeVar("T")


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


class Label(Enum):
    SPAM = auto()
    HAM = auto()


class Rank(IntEnum):
    LOW = 1
    HIGH = 2


class Review(TypedDict):
    """A review of one line."""

    line: Annotated[int, Field("Where it is", minimum=1)]
    mood: Mood
    note: NotRequired[str | None]


@dataclass
class Invoice:
    """An invoice.

    Attributes:
        total: With tax.
    """

    total: Decimal
    due: date | None = None
    currency: str = "EUR"
    tags: list[str] = field(default_factory=list, metadata={"description": "Any labels"})


@dataclass
class Tree:
    name: str
    children: list["Tree"]


@dataclass
class Number:
    value: int


@dataclass
class Sum:
    terms: list["Number | Sum | Product"]


@dataclass
class Product:
    factors: list["Number | Sum | Product"]


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Add:
    op: Literal["+"]
    left: "Expr"
    right: "Expr"


@dataclass
class Sub:
    op: Literal["-"]
    left: "Expr"
    right: "Expr"


@dataclass
class Mul:
    op: Literal["*"]
    left: "Expr"
    right: "Expr"


Expr = Number | Add | Sub | Mul


class Language(Enum):
    """Its main one."""

    ENGLISH = "en"


@dataclass
class Letter:
    language: Annotated[Language, "Of the letter", Doc("Not of the envelope")]
    pages: int = pydantic.Field(default=1, description="At most")


class Author(pydantic.BaseModel):
    name: Annotated[str, "In full", Field("As printed")]
    language: Language


class Cat(TypedDict):
    kind: Literal["cat"]


class Dog(TypedDict):
    kind: Literal["dog"]


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1, description="In full")
    age: int = 0


def weather(city: str, days: int = 3, unit: Mood | None = None) -> str:
    """Give the forecast.

    Args:
        city: Its English name.
        days: How far ahead.
    """
    return "Rain"


def shout(text: str) -> str:
    return text.upper()


SKILL = thinkwell.Skill("tone", "How to write.", "Be brief.", [shout])
OBJECT = thinkwell.schema_of({"type": "object", "properties": {"n": {"type": "integer"}}})


def cached_plans(agent):
    """Each plan, with the JSON that the model answered and the value that comes of it."""
    think, review = agent.think, {"line": 7, "mood": "sad"}
    leaf, invoice = {"name": "b", "children": []}, {"total": "1.50", "due": "2030-01-31"}
    terms = {"terms": [{"value": 1}, {"factors": [{"value": 2}]}]}
    two, author = {"value": 2}, {"name": "A", "language": "en"}
    product = {"op": "*", "left": two, "right": two}
    return {
        "text": (think(str).text("Greet.").quote("é").code("x = 1", "python"), "Hej", "Hej"),
        "nothing": (think(int | None), None, None),
        "image": (think(bool).text("Red?").image(PNG), True, True),
        "typed dict": (think(Review), review, {"line": 7, "mood": Mood.SAD}),
        "defaults": (think(Invoice), invoice, Invoice(Decimal("1.50"), date(2030, 1, 31))),
        "containers": (think(dict[str, tuple[int, Any]]), {"a": [1, []]}, {"a": (1, [])}),
        "recursive": (think(Tree), {"name": "a", "children": [leaf]}, Tree("a", [Tree("b", [])])),
        "recursive union": (think(Sum), terms, Sum([Number(1), Product([Number(2)])])),
        "generic": (think(Page[Tree]), {"items": [leaf]}, Page([Tree("b", [])])),
        "tagged union": (think(list[Cat | Dog]), [{"kind": "dog"}], [{"kind": "dog"}]),
        "pydantic": (think(Person), {"name": "A"}, Person(name="A")),
        "nested pydantic": (think(list[Person]), [{"name": "A"}], [Person(name="A")]),
        "schema": (think(OBJECT), {"n": 1}, {"n": 1}),
        "tool": (think(str).tool(weather), "Rain", "Rain"),
        "typed tool": (think(int).define_tool("pay", "Pay.", Invoice, Review, print), 1, 1),
        "skill": (think(str).skill(SKILL), "HI", "HI"),
        "numbered enum": (think(Label), 1, Label.SPAM),
        "int enum": (think(list[Rank]), [2], [Rank.HIGH]),
        "expression": (think(Expr), product, Mul("*", Number(2), Number(2))),
        "two classes": (think(Tree | Number), two, Number(2)),
        "notes": (think(Letter), {"language": "en", "pages": 2}, Letter(Language.ENGLISH, 2)),
        "pydantic notes": (think(Author), author, Author(**author)),
        "nested schema": (think(list[thinkwell.schema_of(Invoice)]), [], []),
    }


#: The working directory of a recording, which a pickled edit names.
RECORDED_IN = Path("/tmp/thinkwell-release")
#: A key holds the command, so this name stands for the scripted agent's, which has a path in it.
CODING_AGENT = "scripted-agent"
SHOP = {"a.txt": "one\n", "old.txt": "Old\n"}
EDITED_SHOP = {"a.txt": (b"one\ntwo\n", False), "run.sh": (b"true\n", True)}


def coding_plans(agent):
    """A plain answer and a tool plan for the scripted agent, each with its value."""
    think = agent.think
    return [
        (think(int).text(script("answer(8)")), 8),
        (think(str).tool(shout).text(script("answer(call('shout', text='hi'))")), "HI"),
    ]


def edit_plan(agent):
    """Makes `SHOP` in the working directory, and gives the plan that changes it."""
    write_files("shop", SHOP)
    change = "echo two >> a.txt; rm old.txt; echo true > run.sh; chmod +x run.sh; printf Done"
    return agent.think(str).edit("shop").text(doing(change))


def public_classes():
    """Those that have instances of their own."""
    exported = [
        (module, name)
        for module in (thinkwell, thinkwell.types, testing)
        for name in module.__all__
    ]
    classes = {value for pair in exported if isinstance(value := getattr(*pair), type)}
    return {each for each in classes if not is_typeddict(each)} - {thinkwell.SchemaProvider}


#: These hold a process, a connection, a function or money, and refuse to be pickled.
UNPICKLABLE = {
    *(thinkwell.Agent, thinkwell.Session, thinkwell.Plan, thinkwell.Budget),
    *(thinkwell.ThoughtStream, thinkwell.ResponseStream, thinkwell.types.Context),
    *(thinkwell.types.McpServer, thinkwell.types.McpTool, thinkwell.types.Schema),
}


def one_of_each_class(values, editor):
    """An instance of every other public class, by name. `values` are from `pickled_values`."""
    types = thinkwell.types
    steps = "think('Hm'); update('plan', entries=[{'content': 'Look'}]); answer('x'); answer(1)"
    run = editor.think(int).text(script(steps)).record()
    with testing.fake(1, testing.call("shout", text="a")) as fake:
        thinkwell.open("claude").think(int).text("One?").run()
    score = thinkwell.Results([1]).score([2])
    found = [
        *(score, score.misses[0], score.compare(score)),
        *values.values(),
        *values["history"],
        *values["events"],
        *values["response events"],
        *(run, *run.events, run.events[1].entries[0], run.rejected[0], run.usage),
        *(edit_plan(editor).run(), fake, thinkwell.Budget(tokens=5).spent),
        *(types.Text("Hi"), types.Image("https://example.com/a.png"), types.Original("api", {})),
        *(types.NativeToolCall("web_search"), types.CallStart("id", "weather")),
        *(types.ArgumentsDelta("id", "{}"), types.ArgumentsDone("id", "weather", {})),
        *(
            types.ExecutionStart("id", "weather", {}),
            types.ExecutionDone("id", "weather", "", False),
        ),
        thinkwell.DeclinedError("Why.", reason="No data", value=1),
        thinkwell.EditError("Why.", files=["a.txt"]),
    ]
    errors = [each("Why.") for each in public_classes() if issubclass(each, Exception)]
    return {
        type(each).__name__: each for each in (*errors, *found) if type(each) in public_classes()
    }


def pickled_values(create, server):
    """Results and errors, made through the public API."""
    agent = create(tools=[weather])
    server.play([Think("Hm.", "c2lnbmVk"), Call("weather", {"city": "Oslo"})], [Say("Rain.")])
    response = agent.run([{"role": "user", "content": "Oslo?"}])
    server.play("Yes.")
    response_events = list(create().stream_direct("Well?"))

    progress = []
    with testing.fake(1, "two", testing.say("Hm."), testing.call("shout", text="a"), 3):
        fake = thinkwell.open("claude")
        plan = fake.think(int).tool(shout)
        options = {"workers": 1, "errors": "keep", "retries": 0, "progress": progress.append}
        results = fake.map(plan.text, ["a", "b"], **options)
        events = list(plan.stream())
        try:
            fake.map(plan.text, ["c"])
        except thinkwell.BatchError as error:
            batch_error, fatal_error = error, error.__cause__

    values = {
        "response": response,
        "history": agent.context.get_conversation(),
        "results": results,
        "progress": progress[-1],
        "events": events,
        "response events": response_events,
        "batch error": batch_error,
        "fatal error": fatal_error,
        "request": thinkwell.PermissionRequest("Edit a", "edit", {"path": "a"}),
        "skill": thinkwell.Skill("tone", "How to write.", "Be brief."),
        "field": Field("Age", minimum=0),
    }
    return pickle.dumps(values, protocol=4)


def public_surface():
    """Each public name, with its parameters as "name kind default" if it takes any."""
    with testing.fake() as fake:
        context = thinkwell.open("claude").context
    roots = {name: getattr(thinkwell, name) for name in thinkwell.__all__}
    roots |= {f"testing.{name}": getattr(testing, name) for name in testing.__all__}
    roots |= {"Agent.context": type(context), "schema_of()": type(OBJECT)}
    surface = {f"testing.Fake.{name}": None for name in vars(fake) if name[0] != "_"}
    for name, value in roots.items():
        surface[name] = _parameters(value) if name in _MADE_BY_USERS else None
        if inspect.isfunction(value):
            surface[name] = _parameters(value)
        elif isinstance(value, type):
            own = [each for each in value.__mro__ if each.__module__.startswith("thinkwell")]
            for member in {each for cls in own for each in vars(cls) if each[0] != "_"}:
                method = getattr(value, member)
                surface[f"{name}.{member}"] = _parameters(method) if callable(method) else None
    return dict(sorted(surface.items()))


_MADE_BY_USERS = (
    *("BatchError", "Field", "PermissionRequest", "Progress", "Response", "ResultError"),
    *("Results", "Skill", "Usage"),
)


def _parameters(function):
    rows = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD and hasattr(each.annotation, "__args__"):
            options = each.annotation.__args__[0].__annotations__  # Of `Unpack[Options]`.
            rows += [f"{option} KEYWORD_ONLY optional" for option in options]
        else:
            default = "required" if each.default is each.empty else repr(each.default)
            rows.append(f"{each.name} {each.kind.name} {default}")
    return rows

"""What counts as a key, and where one must not show."""

import sqlite3
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.host import posix_only, script

import thinkwell
from thinkwell import testing

KEY = "sk-0123456789abcdef"


def is_cached(open_scripted, name, value):
    agent = open_scripted(cache="answers.db", env={name: value})
    assert agent.think(str).text(script(f"answer(os.environ[{name!r}])")).run() == value
    with closing(sqlite3.connect("answers.db")) as database:
        return bool(database.execute("SELECT * FROM answers").fetchall())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("KEYCLOAK_REALM", "customers"),
        ("SORT_KEY", "created_at"),
        ("TOKENIZERS_MODE", "parallel"),
        ("TOKEN_FILE", "/run/secrets/token"),
        ("SORT_KEY", "createdAt"),
        ("KEYCLOAK_REALM", "customers-eu-2024"),
        ("KEYCLOAK_URL", "https://sso.example.com:8443"),
        ("SECRETS_REGION", "us-east-1"),
        ("MAX_TOKENS", "unlimited"),
        ("KEYBOARD", "us-international"),
        ("HOTKEY_MODE", "standard"),
        ("MONKEY", "capuchin"),
        ("FIRST_PASS", "spellcheck"),
        ("REPO", "ssh://git@example.com/app.git"),
        ("AUTH0_DOMAIN", "dev-x7k2p.example.com"),
        ("AUTH_PROVIDER", "microsoft"),
        ("GIT_AUTHOR_NAME", "José Núñez"),
    ],
)
def test_a_setting_that_only_sounds_like_a_secret_is_none(open_scripted, name, value):
    assert is_cached(open_scripted, name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MY_KEY", KEY),
        ("KEYCLOAK_CLIENT_SECRET", "customers"),
        ("PGPASSWORD", "swordfish"),
        ("OPENAI_API_KEY", "swordfish"),
        ("KEYCLOAK_ADMIN_PASS", "hunter2hunter2"),
        ("KEYRING_PASSPHRASE", "correct horse battery"),
        ("ENCRYPTION_KEY", "swordfish"),
        ("SECRETSTRING", "Xk29!pqLm"),
        ("TOKEN_URL", "https://me:swordfish@example.com"),
        ("TOKENS_FOR_CI", KEY),
        ("APIKEY", "swordfish"),
        ("SECRETKEY", "swordfish"),
        ("DB_PASS", "swordfish"),
        ("AUTH_HEADER", "Basic hunter2"),
        ("serviceToken2", "swordfish"),
        ("REGISTRY_AUTH", "swordfish"),
        ("DATABASE_URL", "postgres://me:swordfish@db/app"),
    ],
)
def test_a_secret_is_not_cached_and_the_warning_names_it(open_scripted, caplog, name, value):
    assert not is_cached(open_scripted, name, value)
    assert f"holds the value of {name}" in caplog.text and value not in caplog.text


def printed(error):
    return "".join(traceback.format_exception(error))


@dataclass
class Login:
    name: str

    def __post_init__(self):
        raise ValueError(f"{self.name} is no name")


@pytest.mark.parametrize("kind", [int, Login])
def test_no_traceback_shows_a_key_that_an_invalid_answer_held(open_scripted, create, server, kind):
    server.otherwise = f'{{"name": "{KEY}"}}'
    plans = [
        create(api_key=KEY).think(kind),
        open_scripted(env={"MY_KEY": KEY})
        .think(kind)
        .text(script("raw_call('return_result', {'name': os.environ['MY_KEY']})")),
    ]
    for plan in plans:
        with pytest.raises(thinkwell.ResultError) as caught:
            plan.run(retries=0)
        assert KEY not in printed(caught.value)


@pytest.mark.parametrize("padding", [(135, 400), (400, 112)])
def test_nor_part_of_one_where_a_long_answer_is_shortened(create, server, padding):
    server.otherwise = f'{{"result": "{"x" * padding[0]}{KEY}{"y" * padding[1]}"}}'
    with pytest.raises(thinkwell.ResultError, match=r"\[redacted\] …|… \[redacted\]"):
        create(api_key=KEY).think(int).run(retries=0)


@pytest.mark.parametrize("start", ["htp://host/v1?", "http://host:port/?", "host/v1?a=1&", "//[?"])
def test_a_malformed_address_is_shown_without_its_key(start):
    url = f"{start}key={KEY}"
    with pytest.raises(ValueError, match="must begin with") as caught:
        thinkwell.open("openai-compatible:m", base_url=url)
    assert KEY not in printed(caught.value)


@pytest.mark.parametrize("name", ["HOTKEY_MODE", "KEYBOARD", "AUTHOR", "TOKENIZER", "MONKEY"])
def test_a_name_that_only_sounds_like_a_secret_blanks_nothing(open_scripted, name):
    agent = open_scripted(env={name: "standard"}, cache="answers.db")
    plan = agent.think(str).text(script("answer('standard shipping')"))
    assert plan.record().to_dict()["value"] == "standard shipping" and plan.record().cached


@posix_only
def test_an_error_and_a_diff_show_what_would_drive_a_terminal():
    sly, shown = "a\x1b[2Kb\u202ec\rd", r"a\x1b[2Kb\u202ec\rd"
    Path("shop").mkdir()
    steps = testing.call("give_up", reason=sly), testing.write("a.py", sly), 1
    with testing.fake(*steps), thinkwell.open("claude", permissions={"read", "edit"}) as agent:
        error = agent.think(int).record().error
        assert shown in str(error) and error.reason == sly
        assert shown in str(agent.think(int).edit("shop").run())

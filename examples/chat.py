"""A web chat whose conversations outlive its processes. They are kept in chat.db.

    python examples/chat.py
    gunicorn --workers 2 --timeout 300 --pythonpath examples chat:app

It has no login, so keep it on localhost.
"""

import fcntl
import functools
import html
import re
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs
from wsgiref.simple_server import make_server

import thinkwell

TABLES = """
CREATE TABLE IF NOT EXISTS sessions (chat TEXT PRIMARY KEY, saved TEXT);
CREATE TABLE IF NOT EXISTS turns (chat TEXT, question TEXT, reply TEXT);
"""
FORM = '<form method="post"><input name="question" autofocus required> <button>Send</button></form>'


@functools.cache  # Each worker opens its own, at its first request.
def agent() -> thinkwell.Agent:
    return thinkwell.open("claude", permissions="none")


def query(statement: str, *values: str) -> list[tuple]:
    with closing(sqlite3.connect("chat.db")) as database, database:
        database.executescript(TABLES)
        return database.execute(statement, values).fetchall()


def take_turn(chat: str, question: str) -> None:
    Path("chat.locks").mkdir(exist_ok=True)
    with open(f"chat.locks/{chat}", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A conversation takes one turn at a time.
        last = query("SELECT saved FROM sessions WHERE chat = ?", chat)
        with agent().resume_session(*last[0]) if last else agent().create_session() as session:
            reply = session.think(str).text(question).run(timeout=240)
            query("REPLACE INTO sessions VALUES (?, ?)", chat, session.save())
        query("INSERT INTO turns VALUES (?, ?, ?)", chat, question, reply)


def app(request, respond):
    chat, status, problem = request["PATH_INFO"][1:], "200 OK", ""
    if not re.fullmatch("[0-9a-f]{32}", chat):
        respond("303 See Other", [("Location", f"/{secrets.token_hex(16)}")])
        return []
    body = request["wsgi.input"].read(min(int(request.get("CONTENT_LENGTH") or 0), 100_000))
    if question := parse_qs(body.decode()).get("question"):
        try:
            take_turn(chat, question[0])
        except thinkwell.SessionError:
            status, problem = "410 Gone", 'This chat cannot go on. <a href="/">Start another.</a>'
        except thinkwell.ThinkwellError as error:
            status, problem = "502 Bad Gateway", html.escape(str(error))
    turns = query("SELECT question, reply FROM turns WHERE chat = ? ORDER BY rowid", chat)
    said = [f"<p><b>{html.escape(asked)}</b><p>{html.escape(reply)}" for asked, reply in turns]
    respond(status, [("Content-Type", "text/html; charset=utf-8")])
    return [f"<!doctype html><title>Chat</title>{''.join(said)}<p>{problem}{FORM}".encode()]


if __name__ == "__main__":
    print("Open http://127.0.0.1:8000")
    make_server("127.0.0.1", 8000, app).serve_forever()

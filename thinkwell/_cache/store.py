"""The SQLite file.

It keeps SQLite's plain journal, so that the one file is always whole and can be copied or checked
in. Each operation has a connection of its own, so there is none to close or to carry over a fork.
"""

import logging
import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from thinkwell._errors import CacheError, fatal
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import parse, to_bytes

log = logging.getLogger("thinkwell")

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"TWel", "big")
FORMAT_VERSION = 1
LOCKED_SECONDS = 30
_LONGEST_PAUSE = 0.1
_chance = random.SystemRandom()  # Not the host's generator, which it may have seeded.
RECORD_IT = 'Record it by running with cache_mode="use".'
_TABLE = "CREATE TABLE answers (key TEXT PRIMARY KEY, answer TEXT NOT NULL, saved TEXT NOT NULL)"
_SELECT = "SELECT answer FROM answers WHERE key = ?"
_INSERT = "INSERT OR REPLACE INTO answers VALUES (?, ?, strftime('%Y-%m-%d %H:%M:%f'))"
_ELSEWHERE = "It was left as it is. Pass another path as cache=."
_PATIENCE = 5.0
_MOST_ANSWERS = 10_000


class Stored(NamedTuple):
    """An answer's JSON. It is wrapped because None is an answer too."""

    data: Any


class Store:
    def __init__(self, path: str | os.PathLike[str], *, writes: bool) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_file() and (self.path.exists() or not self.path.parent.is_dir()):
            raise self._error("is not a file in a folder that exists. Check the path.")
        if not writes and not self.path.exists():
            raise self._error(f"does not exist. {RECORD_IT}")
        if self.path.exists() and self.path.stat().st_size == 1:  # SQLite takes that for empty.
            raise self._error(f"is no cache. {_ELSEWHERE}")
        # Merely opening another program's database can change it, so look without opening it so.
        with suppress(sqlite3.Error), self._connect("immutable=1&mode=ro") as database:
            self._is_ours(database)
        self._run(
            self._prepare if writes else self._verify, Deadline(None), "rwc" if writes else "rw"
        )

    def get(self, key: str, deadline: Deadline) -> Stored | None:
        row = self._run(lambda database: database.execute(_SELECT, [key]).fetchone(), deadline)
        try:
            return Stored(parse(row[0])) if row else None
        except (ValueError, TypeError):
            raise self._error(f"is damaged: an answer in it is not JSON. {_ELSEWHERE}") from None

    def put(self, answers: Mapping[str, Stored], deadline: Deadline) -> None:
        def write(database: sqlite3.Connection) -> None:
            rows = ((key, to_bytes(answer.data).decode()) for key, answer in answers.items())
            database.execute("BEGIN EXCLUSIVE")
            database.executemany(_INSERT, rows)
            database.execute("COMMIT")

        self._run(write, deadline)

    def _prepare(self, database: sqlite3.Connection) -> None:
        is_new = not self._is_ours(database)
        if not is_new:
            self._verify(database)
        database.execute("BEGIN IMMEDIATE")
        if is_new and not _pragma(database, "application_id"):  # Nobody else was quicker.
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute(_TABLE)
            database.execute("COMMIT")
        else:  # Find out now whether it can be written, and take that back.
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("ROLLBACK")

    def _verify(self, database: sqlite3.Connection) -> None:
        if not self._is_ours(database):
            raise self._error(f"is empty. {RECORD_IT}")
        if (verdict := _pragma(database, "quick_check(1)")) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        database.execute(_SELECT, [""])  # It raises if the table is not as it should be.

    def _is_ours(self, database: sqlite3.Connection) -> bool:
        """False for an empty file. Any other that is not ours raises."""
        if not _pragma(database, "page_count"):
            return False
        if _pragma(database, "application_id") != APPLICATION_ID:
            raise self._error(f"is another program's database. {_ELSEWHERE}")
        if (version := _pragma(database, "user_version")) != FORMAT_VERSION:
            raise self._error(
                f"has format {version}, and this Thinkwell reads format {FORMAT_VERSION}. It was "
                "left as it is. Upgrade Thinkwell."
            )
        return True

    def _run(
        self, action: Callable[[sqlite3.Connection], T], deadline: Deadline, mode: str = "rw"
    ) -> T:
        deadline = deadline.within(LOCKED_SECONDS)
        pause = 0.002
        # SQLite's own wait cannot be interrupted, and a writer shuts readers out while it lasts.
        while True:
            try:
                with self._connect(f"mode={mode}") as database:
                    return action(database)
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or deadline.passed():
                    advice = "Check its permissions, the disk, and what else has it open."
                    raise self._error(f"cannot be used: {error}. {advice}") from None
            except sqlite3.DatabaseError as error:
                raise self._error(f"is damaged, or is no cache: {error}. {_ELSEWHERE}") from None
            time.sleep(_chance.uniform(0, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextmanager
    def _connect(self, parameters: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?{parameters}"
        # SQLite tracks locks for the whole process, so a child must not inherit one.
        with forking.postponed():
            database = sqlite3.connect(address, timeout=0.01, isolation_level=None, uri=True)
            with closing(database):
                yield database

    def _error(self, problem: str) -> CacheError:
        return fatal(CacheError(f"The cache {self.path} {problem}"))


def _pragma(database: sqlite3.Connection, name: str) -> Any:
    return database.execute(f"PRAGMA {name}").fetchall()[0][0]


class Backlog:
    """Holds the answers that the file cannot take yet, as while someone has it half read.

    So no caller waits long for its answer to be written.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._answers: dict[str, Stored] = {}
        self._is_behind = False

    def get(self, key: str) -> Stored | None:
        return deepcopy(self._answers.get(key))

    def add(self, key: str, answer: Any, deadline: Deadline) -> None:
        self._answers[key] = Stored(answer)
        try:
            self._write(deadline.within(0 if self._is_behind else _PATIENCE))
        except CacheError as error:  # The answer has been paid for, so the caller still gets it.
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.pop(key, None)
                log.warning("An answer was not cached. %s", error)
            elif not self._is_behind:
                log.warning("An answer is not cached yet, and waits in memory. %s", error)
            self._is_behind = True

    def close(self) -> None:
        try:
            if self._answers:
                self._write(Deadline(1))
        except CacheError as error:
            log.warning("Answers were not cached: %d in all. %s", len(self._answers), error)

    def _write(self, deadline: Deadline) -> None:
        written = self._answers.copy()
        self._store.put(written, deadline)
        self._is_behind = False
        for key, entry in written.items():
            if self._answers.get(key) is entry:  # Or another thread has a newer one.
                self._answers.pop(key, None)

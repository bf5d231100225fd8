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
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from thinkwell._errors import CacheError, fatal
from thinkwell._runtime import forking
from thinkwell._runtime.threads import Deadline
from thinkwell._util.json import parse

from .dependencies import Dependencies

log = logging.getLogger("thinkwell")

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"TWel", "big")
FORMAT_VERSION = 2
LOCKED_SECONDS = 30
_LONGEST_PAUSE = 0.1
_chance = random.SystemRandom()  # Not the host's generator, which it may have seeded.
RECORD_IT = 'Record it by running with cache_mode="use", or "resume" if it has tools.'
#: A file starts as format 1, which is also how every earlier file comes to format 2.
_FORMAT_1 = "CREATE TABLE answers (key TEXT PRIMARY KEY, answer TEXT NOT NULL, saved TEXT NOT NULL)"
_TO_FORMAT_2 = """
    ALTER TABLE answers RENAME TO earlier;
    CREATE TABLE answers (key TEXT NOT NULL, answer TEXT NOT NULL, saved TEXT NOT NULL,
        variant TEXT NOT NULL DEFAULT '', dependencies TEXT);
    INSERT INTO answers (key, answer, saved) SELECT key, answer, saved FROM earlier;
    DROP TABLE earlier;
    CREATE INDEX answers_by_key ON answers (key, variant);
    PRAGMA user_version = 2
"""
#: By format. Each gives a slot's rows, newest first. One from format 1 fits any variant.
_SELECT = {
    1: "SELECT answer, NULL, rowid FROM answers WHERE key = :key",
    2: """SELECT answer, dependencies, rowid FROM answers WHERE key = :key
        AND variant IN (:variant, '') AND (variant = :variant OR dependencies IS NULL)
        ORDER BY rowid DESC""",
}
_INSERT = "INSERT INTO answers VALUES (?, ?, strftime('%Y-%m-%d %H:%M:%f'), ?, ?)"
#: The answers that a slot keeps, each for another state of what it rested on: for one working
#: directory, and in all.
_MOST_STATES, _MOST_IN_ALL = 5, 200
_ELSEWHERE = "It was left as it is. Pass another path as cache=."
_PATIENCE = 5.0
_MOST_ANSWERS = 10_000


class Slot(NamedTuple):
    key: str
    #: Tells apart the plans that have one key: the samples of a batch, and where images stand.
    variant: str


class Entry(NamedTuple):
    answer: Any
    #: None for one from format 1.
    dependencies: Dependencies | None


class Write(NamedTuple):
    """A new entry, as JSON, and which of its slot's others it takes the place of."""

    answer: str
    dependencies: str
    replaces: Callable[[Dependencies], bool]

    def entry(self) -> Entry:
        return Entry(parse(self.answer), parse(self.dependencies))

    def survivors(self, others: Mapping[T, str]) -> list[T]:
        """`others` has the dependencies of each, newest first."""
        place, room, kept = parse(self.dependencies).get("place"), _MOST_STATES - 1, []
        for id, text in others.items():
            if not self.replaces(other := parse(text)):
                room -= (is_here := other.get("place") in (place, None))
                kept += [id] if room >= 0 or not is_here else []
        return kept[: _MOST_IN_ALL - 1]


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

    def get(self, slot: Slot, deadline: Deadline) -> list[Entry]:
        """Newest first."""

        def read(database: sqlite3.Connection) -> list[Entry]:
            database.execute("BEGIN")  # So that nobody migrates it between these two.
            rows = database.execute(_SELECT[self._format(database)], slot._asdict()).fetchall()
            return [Entry(parse(answer), text and parse(text)) for answer, text, _ in rows]

        return self._run(read, deadline)

    def put(self, writes: Mapping[Slot, Write], deadline: Deadline) -> None:
        def write(database: sqlite3.Connection) -> None:
            _begin_writing(database, "EXCLUSIVE")
            if self._format(database) == 1:
                _migrate(database)
            for slot, new in writes.items():
                rows = database.execute(_SELECT[2], slot._asdict())
                others = {id: text for _, text, id in rows if text is not None}
                gone = others.keys() - new.survivors(others)
                database.executemany("DELETE FROM answers WHERE rowid = ?", zip(gone))
                database.execute(_INSERT, [slot.key, new.answer, slot.variant, new.dependencies])
            database.execute("COMMIT")

        self._run(write, deadline)

    def _prepare(self, database: sqlite3.Connection) -> None:
        is_new = not self._is_ours(database)
        if not is_new:
            self._verify(database)
        _begin_writing(database, "IMMEDIATE")
        if is_new and not _pragma(database, "application_id"):  # Nobody else was quicker.
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(_FORMAT_1)
            _migrate(database)
            database.execute("COMMIT")
        else:  # Find out now whether it can be written, and take that back.
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("ROLLBACK")

    def _verify(self, database: sqlite3.Connection) -> None:
        if not self._is_ours(database):
            raise self._error(f"is empty. {RECORD_IT}")
        if (verdict := _pragma(database, "quick_check(1)")) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        database.execute("BEGIN")
        # It raises if the table is not as it should be.
        database.execute(_SELECT[self._format(database)], Slot("", "")._asdict())
        database.execute("ROLLBACK")

    def _is_ours(self, database: sqlite3.Connection) -> bool:
        """False for an empty file. Any other that is not ours raises."""
        if not _pragma(database, "page_count"):
            return False
        if _pragma(database, "application_id") != APPLICATION_ID:
            raise self._error(f"is another program's database. {_ELSEWHERE}")
        return bool(self._format(database))

    def _format(self, database: sqlite3.Connection) -> int:
        if (version := _pragma(database, "user_version")) not in _SELECT:
            raise self._error(
                f"has format {version}, and this Thinkwell reads up to format {FORMAT_VERSION}. It "
                "was left as it is. Upgrade Thinkwell."
            )
        return int(version)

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
            except (ValueError, TypeError):
                raise self._error(f"is damaged: a row in it is not JSON. {_ELSEWHERE}") from None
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


def _begin_writing(database: sqlite3.Connection, lock: str) -> None:
    # On Windows a deleted journal can linger while a reader has it, and then undo its commit.
    if os.name == "nt":
        database.execute("PRAGMA journal_mode = TRUNCATE")
    database.execute(f"BEGIN {lock}")


def _migrate(database: sqlite3.Connection) -> None:
    """Within the caller's transaction, which `executescript` would end."""
    for statement in _TO_FORMAT_2.split(";"):
        database.execute(statement)


def _pragma(database: sqlite3.Connection, name: str) -> Any:
    return database.execute(f"PRAGMA {name}").fetchall()[0][0]


class Backlog:
    """Holds the answers that the file cannot take yet, as while someone has it half read.

    So no caller waits long for its answer to be written.
    """

    def __init__(self, store: Store) -> None:
        self.path = store.path
        self._store = store
        self._answers: dict[Slot, Write] = {}
        self._is_behind = False

    def get(self, slot: Slot, deadline: Deadline) -> list[Entry]:
        waiting = self._answers.get(slot)
        return [waiting.entry()] if waiting else self._store.get(slot, deadline)

    def add(self, slot: Slot, write: Write, deadline: Deadline) -> None:
        self._answers[slot] = write
        try:
            self._write(deadline.within(0 if self._is_behind else _PATIENCE))
        except CacheError as error:  # The answer has been paid for, so the caller still gets it.
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.pop(slot, None)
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
        for slot, write in written.items():
            if self._answers.get(slot) is write:  # Or another thread has a newer one.
                self._answers.pop(slot, None)


class MemoryStore:
    """Stands in for the file under `testing.fake`, whose answers must never reach a real one."""

    def __init__(self, path: str | os.PathLike[str], memory: Callable[[], dict[Any, Any]]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._memory = memory

    def get(self, slot: Slot, deadline: Deadline) -> list[Entry]:
        return [write.entry() for write in self._memory().get((self.path, slot), ())]

    def add(self, slot: Slot, write: Write, deadline: Deadline) -> None:
        others = {each: each.dependencies for each in self._memory().get((self.path, slot), ())}
        self._memory()[self.path, slot] = [write, *write.survivors(others)]

    def close(self) -> None:
        pass

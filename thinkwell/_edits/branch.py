"""A branch of the user's repository. It moves only by one atomic step from a known tip."""

import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from thinkwell._errors import EditError, fatal
from thinkwell._runtime.threads import Background, Deadline, new_lock
from thinkwell._util.json import Json, digest, parse

from .changes import Change
from .commits import Commits
from .merge_queue import MergeQueue
from .snapshot import Snapshot

TRAILER = "Thinkwell-Plan"
_PLAN = re.compile(rf"^{TRAILER}: ([0-9a-f]+)$", re.MULTILINE)
#: How long someone else may have the branch checked out, or locked, before a landing gives up.
_PATIENCE = 5


class Branch:
    """Making it raises if edits cannot land there, and creates it if it is new."""

    def __init__(self, snapshot: Snapshot, commits: Commits, name: str) -> None:
        self.name, self._ref = name, f"refs/heads/{name}"
        self._commits, self._top = commits, snapshot.top
        if snapshot.where.git_folder != snapshot.top / ".git":
            raise _refusal(
                f"Git does not track {snapshot.folder}. Commit it, or leave out branch=."
            )
        if name in ("HEAD", "@") or commits.ask("check-ref-format", self._ref) is None:
            raise _refusal(f"Git allows no branch named {name!r}. Choose another name.")
        if name.startswith("refs/") or commits.find(f"refs/remotes/{name}"):
            raise _refusal(f"{name} is no local branch's name. Give one such as 'pathlib'.")
        if commits.ask("symbolic-ref", "--quiet", self._ref):
            raise _refusal(f"{name} stands for another branch. Name that one.")
        for role in ("AUTHOR", "COMMITTER"):
            try:
                commits.git("var", f"GIT_{role}_IDENT")
            except EditError:
                cure = "Set user.name and user.email with `git config`."
                raise _refusal(
                    f"Git does not know who you are, and so cannot commit. {cure}"
                ) from None
        self._git_folder = (self._top / commits.git("rev-parse", "--git-common-dir")).resolve()
        self._refuse_if_checked_out(Deadline(0))
        self._home = self._git_folder / "thinkwell" / digest(name.casefold())[:16]
        self.queue = MergeQueue(self._home)
        #: How many runs of this batch each check has failed for good, by the tip that they had.
        self.failures: Counter[tuple[object, str | None]] = Counter()
        self._lock = new_lock()
        #: The commit of each plan, among those up to `_searched`.
        self._landed: dict[str, str] = {}
        self._searched: str | None = None
        if not commits.find(self._ref):
            self._create()

    def tip(self) -> str:
        if tip := self._commits.find(self._ref):
            return tip
        raise _refusal(f"The branch {self.name} has been deleted. Run it again to start afresh.")

    def has(self, commit: str, tip: str | None = None) -> bool:
        is_known = self._commits.find(commit)
        words = "merge-base", "--is-ancestor", commit, tip or self._ref
        return bool(is_known) and self._commits.ask(*words) is not None

    def commit_of(self, plan: str) -> str | None:
        """The latest whose trailer names this plan."""
        with self._lock:
            if (tip := self.tip()) != self._searched:
                if not (self._searched and self.has(self._searched, tip)):
                    self._landed, self._searched = {}, None
                since = [f"^{self._searched}"] if self._searched else []
                words = "rev-list", "--reverse", "-F", f"--grep={TRAILER}: ", "--format=%B%x00"
                for entry in self._commits.git(*words, tip, *since, "--").split("\0")[:-1]:
                    for id in _PLAN.findall(entry):  # A squash leaves them in any paragraph.
                        self._landed[id] = entry.split()[1]
                self._searched = tip
            return self._landed.get(plan)

    def keep_answer(self, plan: str, answer: str) -> None:
        """Before its commit lands, so that any program which finds the commit finds this too."""
        (draft := self._home / "answer").touch(0o600)
        draft.write_bytes(answer.encode())
        draft.replace(self._home / f"{plan}.json")

    def answer_of(self, plan: str) -> Json | None:
        with suppress(OSError, ValueError):
            return {"value": parse((self._home / f"{plan}.json").read_text())}
        return None

    def commit(self, parent: str, changes: Sequence[Change], message: str, plan: str) -> str | None:
        """Make a commit, which is not yet on the branch."""
        message = _PLAN.sub(r"> \g<0>", message)  # A model may have written it.
        return self._commits.make(parent, changes, f"{message}\n\n{TRAILER}: {plan}\n")

    def advance(self, old: str, new: str) -> bool:
        """Call it at the head of the queue. False if the tip is no longer `old`."""
        self._refuse_if_checked_out(Deadline(_PATIENCE))
        try:
            self._update(old, new)
        except EditError:
            if self.tip() != old:
                return False
            if not self._remove_abandoned_lock():
                raise
            self._update(old, new)
        return True

    def _create(self) -> None:
        if not (head := self._commits.find("HEAD")):
            raise _refusal(f"{self._top} has no commit to start a branch from. Make one.")
        if changed := self._commits.git("status", "--porcelain", "--untracked-files=no"):
            first = changed.splitlines()[0][3:]
            raise _refusal(
                f"The new branch {self.name} would start at HEAD, and so lack your changes to "
                f"{first}. Commit or stash them, or create the branch yourself."
            )
        try:
            self._update("", head)
        except EditError:
            if not self._commits.find(self._ref):  # Or another process was quicker.
                self._remove_abandoned_lock()
                self._update("", head)

    def _update(self, old: str, new: str) -> None:
        waiting = "-c", f"core.filesRefLockTimeout={_PATIENCE * 1000}"
        words = *waiting, "update-ref", "-m", "thinkwell", self._ref, new, old
        # Out of reach of Ctrl-C, at which git would be killed, and leave its lock.
        Background("landing", lambda: self._commits.git(*words)).result()

    def _remove_abandoned_lock(self) -> bool:
        """Git leaves it when it is killed. No git that is running holds it for so long."""
        with suppress(OSError):
            lock = self._git_folder / f"{self._ref}.lock"
            if time.time() - lock.stat().st_mtime >= _PATIENCE - 1:
                lock.unlink()
                return True
        return False

    def _refuse_if_checked_out(self, patience: Deadline) -> None:
        """The files there would not follow the branch, and their next commit would undo ours."""
        while place := self._checked_out_in():
            if patience.passed():
                raise _refusal(
                    f"The branch {self.name} is checked out in {place}. Switch to another there, "
                    "or name another branch."
                )
            time.sleep(0.1)

    def _checked_out_in(self) -> str | None:
        ref = self._ref.casefold()  # As a disk that ignores case would find it.
        for worktree in self._commits.git("worktree", "list", "--porcelain").split("\n\n"):
            if f"branch {ref}" in worktree.casefold().splitlines():
                return worktree.splitlines()[0].removeprefix("worktree ")
        for folder in (self._git_folder, *self._git_folder.glob("worktrees/*")):
            for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"):
                with suppress(OSError):
                    held = os.fsdecode(Path(folder, name).read_bytes()).strip().casefold()
                    if held in (ref, self.name.casefold()):
                        return f"a rebase or a bisection, by {folder}"
        return None


def _refusal(problem: str) -> EditError:
    return fatal(EditError(problem))

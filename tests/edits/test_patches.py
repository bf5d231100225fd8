"""What goes into a copy, and what comes back from it."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.folders import contents, doing, git, write_files

import thinkwell

AWKWARD = {
    "dos.txt": "one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\nolive\n",
    "image.bin": bytes(range(256)),
    "no newline.txt": "end",
    "résumé é.txt": "x\n",
    "empty": "",
    'quo"te\nline': "y\n",
}
CHANGES = {
    "add": "mkdir -p new/deep && echo new > new/deep/c.txt && touch nothing",
    "delete": "rm -r src empty",
    "rename": "mv a.txt 'src/à b.txt'",
    "binary": "printf '\\0\\1\\2' >> image.bin && printf '\\0\\377' > other.bin",
    "mode": "chmod +x a.txt",
    "crlf": "printf 'three  \\r\\n' >> dos.txt",
    "not utf-8": "printf 'th\\351\\n' >> latin.txt && echo z > \"$(printf 'n\\351')\"",
    "names": 'for name in no* ré* quo*; do echo more >> "$name"; done',
    "links": "ln -s src to-folder && ln -s /nowhere dangling && ln -sf a.txt empty",
    "file to folder": "rm a.txt && mkdir a.txt && echo in > a.txt/inner",
    "folder to file": "rm -r src && echo flat > src",
    "folder to link": "mv src lib && ln -s lib src",
    "the agent commits": "echo c >> a.txt && git commit -qam Mine && git checkout -qb other",
    "the agent drops git": "rm -rf .git && echo d >> a.txt",
    "nothing": "true",
}


def run(editor, folder, *commands):
    return editor.think(str).text(doing(*commands)).edit(folder).run()


@pytest.mark.parametrize("kind", ["repository", "subfolder", "plain"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_edit_does_what_the_command_would_have(editor, shop, kind, change):
    folder = shop / "inner part" if kind == "subfolder" else shop
    if kind == "subfolder":
        shutil.copytree(shop, folder, ignore=shutil.ignore_patterns(".git", folder.name))
    if kind == "plain":
        shutil.rmtree(shop / ".git")
    write_files(folder, AWKWARD)
    for twin in ("direct", "patched"):
        shutil.copytree(folder, twin, ignore=shutil.ignore_patterns(".git"))
    subprocess.run(CHANGES[change].partition(" && git ")[0], shell=True, cwd="direct", check=True)
    everything, before, after = contents(shop, with_git=True), contents(folder), contents("direct")

    edit = run(editor, folder, CHANGES[change])
    assert contents(shop, with_git=True) == everything
    assert edit.files == sorted({name for name, _ in before.items() ^ after.items()})
    git("patched", "apply", "--allow-empty", input=edit.patch.encode())
    assert contents("patched") == after
    for _ in range(2):
        edit.apply()
        assert contents(folder) == after


def test_the_copy_is_the_folder_as_it_is_now(editor, shop):
    write_files(shop, {"untracked.txt": "", "a.txt": "unsaved", "ignored.log": "", "kept.log": ""})
    git(shop, "add", "--force", "kept.log")
    (shop / "src/b.txt").unlink()
    edit = run(editor, shop, "ls -A; cat a.txt; git status --short")
    assert edit.value.split() == [
        *(".git", ".gitignore", "a.txt", "ignored.log", "kept.log", "untracked.txt"),
        "unsaved",
    ]
    assert (edit.patch, edit.files, str(edit)) == ("", [], "No changes.")


def test_every_kind_of_ignore_rule_holds_in_a_subfolder(editor, shop):
    write_files(shop, {".git/info/exclude": "*.local\n", ".gitignore": "/src/build\n*.log\n"})
    write_files(Path.home(), {".config/git/ignore": ".env\n"})
    names = "a.log a.local .env build"
    write_files(shop / "src", dict.fromkeys(names.split(), "secret"))
    edit = run(editor, shop / "src", f"touch {names} wanted", "rm .env; git ls-files")
    assert (edit.value, edit.files) == ("b.txt\n", ["wanted"])


def test_a_folder_that_its_repository_ignores_is_a_plain_one(editor, shop):
    write_files(shop, {"scratch.log/note.txt": "a\n"})
    assert run(editor, shop / "scratch.log", "echo b >> note.txt").files == ["note.txt"]


def test_the_users_settings_hooks_and_attributes_have_no_effect(editor, shop, monkeypatch):
    trap = Path("trap").absolute()
    write_files(".", {trap: f"#!/bin/sh\ntouch {trap}.sprung\n"})
    trap.chmod(0o755)
    settings = f"""
        [core]\nautocrlf = true\nfsmonitor = {trap}\nhooksPath = {trap.parent}/hooks
        [diff]\nnoprefix = true\nexternal = {trap}\n[color]\nui = always
        [apply]\nwhitespace = fix\n[filter "trap"]\nclean = {trap}\nsmudge = {trap}\n
    """
    attributes = "* text eol=crlf filter=trap ident -diff merge=ours\n"
    write_files(Path.home(), {".gitconfig": settings})
    write_files(shop, {".git/config": settings, ".gitattributes": attributes, "id": "$Id$\n"})
    shutil.copy(trap, Path("hooks").mkdir() or "hooks/post-index-change")
    monkeypatch.setenv("GIT_INDEX_FILE", str(shop / ".git/index"))
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    repository = contents(shop / ".git")
    edit = run(editor, shop, "cat id; printf 'c \\n' >> src/b.txt")
    edit.apply()
    assert edit.value == "$Id$\n" and edit.patch.endswith("b/src/b.txt\n@@ -1 +1,2 @@\n b\n+c \n")
    assert (shop / "src/b.txt").read_bytes() == b"b\nc \n"
    assert contents(shop / ".git") == repository and not Path("trap.sprung").exists()


def test_the_agents_repository_cannot_make_us_run_a_command(editor, shop, tmp_path):
    sprung = tmp_path / "sprung"
    command = f"git config filter.x.clean 'touch {sprung}'; echo '* filter=x' > .gitattributes"
    assert run(editor, shop, command).files == [".gitattributes"] and not sprung.exists()


def test_a_submodules_files_are_edited_like_any_others(editor, shop, tmp_path):
    git(tmp_path, "clone", shop, "library")
    for name in ("vendor", "absent"):
        git(shop, "submodule", "add", tmp_path / "library", name)
    git(shop, "submodule", "deinit", "--force", "absent")
    edit = run(editor, shop, "echo more >> vendor/src/b.txt")
    edit.apply()
    assert edit.files == ["vendor/src/b.txt"]
    assert git(shop / "vendor", "status", "--short") == " M src/b.txt\n"


def test_a_linked_worktree(editor, shop, tmp_path):
    git(shop, "worktree", "add", tmp_path / "linked")
    assert run(editor, "linked", "echo more >> a.txt").files == ["a.txt"]


def test_an_empty_folder(editor):
    os.mkdir("new")
    run(editor, "new", "echo hello > first").apply()
    assert contents("new") == {"first": (b"hello\n", False)}


def test_a_tracked_folder_that_is_now_a_link(editor, shop):
    (shop / "src").rename("elsewhere")
    (shop / "src").symlink_to("../elsewhere")
    assert run(editor, shop, "git ls-files; cat src/b.txt").value == ".gitignore\na.txt\nsrc\nb\n"


def test_the_agent_is_asked_to_remove_a_repository_that_it_made(editor, shop, journal):
    edit = run(editor, shop, "git init -q tool && touch tool/x", "rm -rf tool/.git")
    assert edit.files == ["tool/x"] and "cannot hold a repository" in journal.tool_results()[0]


def test_a_copy_that_is_replaced_with_a_link_is_not_followed(editor, shop):
    with pytest.raises(thinkwell.EditError, match="replaced"):
        run(editor, shop, f'here=$PWD; cd ..; rm -rf "$here"; ln -s {shop} "$here"')
    assert (shop / "a.txt").exists()


def test_random_changes(editor):
    chance = random.Random(1)
    names = ["a", "a/b", "a/b/c", "d", "d/e"]

    def commands():
        makers = ["echo {n} > {0}", "ln -s {n} {0}", "echo {n} > {0}; chmod +x {0}", "true"]
        for name in chance.choices(names, k=3):
            parents = " ".join(map(str, reversed(Path(name).parents[:-1])))
            yield f"for p in {parents}; do [ -d $p ] || {{ rm -f $p; mkdir $p; }}; done"
            yield f"rm -rf {name}; " + chance.choice(makers).format(name, n=chance.randrange(3))

    os.mkdir("edited"), os.mkdir("direct")
    for _ in range(25):
        command = "; ".join(commands())
        subprocess.run(command, shell=True, cwd="direct", check=True)
        run(editor, "edited", command).apply()
        assert contents("edited") == contents("direct"), command


def test_a_tracked_file_in_an_ignored_folder_can_be_renamed(editor, shop, caplog):
    write_files(shop, {".gitignore": "src/\n*.log\nbuild/\n.tox/\n"})
    edit = run(
        editor, shop, "mv src/b.txt src/c.txt; mkdir build .tox; touch build/x .tox/y new.log"
    )
    assert edit.files == ["src/b.txt", "src/c.txt"] and "['build/', 'new.log']" in caplog.text


@pytest.mark.parametrize("place", [".local", "cache"])
def test_work_in_an_ignored_place_is_not_lost(editor, shop, journal, place):
    write_files(shop, {".gitignore": f"{place}/\n", "notes.md": "Mine"})
    moving = f"mkdir {place}; mv notes.md {place}"
    with pytest.raises(thinkwell.ResultError, match=f"Git ignores .*{place}/"):
        run(editor, shop, moving, "true", "true")
    run(editor, shop, moving, f"mv {place}/notes.md kept.md; rmdir {place}").apply()
    assert (shop / "kept.md").read_text() == "Mine"


def test_the_agent_is_told_once_of_changing_an_ignored_file(editor, shop, journal):
    write_files(shop, {".gitignore": "*.ini\n", "local.ini": "old"})
    assert run(editor, shop, "echo new > local.ini", "echo newer > local.ini").files == []
    told, accepted = journal.tool_results()
    assert "Git ignores ['local.ini']" in told and "accepted" in accepted


def test_what_a_check_changes_is_not_held_against_the_agent(editor, shop):
    write_files(shop, {".gitignore": "*.db\n", "test.db": "old"})
    plan = editor.think(str).text(doing("true", "touch done")).edit(shop)
    plan = plan.check_command(["sh", "-c", "echo more >> test.db; test -f done"])
    assert plan.run(retries=1).files == ["done"]


def test_an_absolute_link_into_the_folder_leads_into_the_copy(editor, shop):
    (shop / "current").symlink_to(shop / "src")
    edit = run(editor, shop, "echo new > current/b.txt")
    assert (edit.files, (shop / "src/b.txt").read_text()) == (["src/b.txt"], "b\n")
    assert run(editor, shop, "rm current").files == ["current"]


def test_the_agent_is_asked_to_bring_back_a_file_that_it_moved_out(editor, shop):
    assert run(editor, shop / "src", "mv b.txt ..", "mv ../b.txt c.txt").files == ["b.txt", "c.txt"]


def test_nothing_of_one_edit_shows_in_the_next(editor, shop):
    (shop / "current").symlink_to(shop / "src")
    write_files(shop, {"lib/b.txt": "l\n", "big": os.urandom(3 * 2**20), "twin": "b\n"})
    messes = [
        "echo x >> a.txt; touch new new.log; mkdir -p empty/deep; chmod 700 src; git add .",
        "mv src tmp; mv lib src; mv tmp lib; git stash -qu; git stash apply; git branch mine",
        "rm -rf src .git big current; ln -s /nowhere src; chmod +x a.txt",
        "cp -p twin ../was; echo c > twin; touch -r ../was twin; rm ../was; touch ../../beside",
        "rm a.txt; mkdir a.txt; touch a.txt/in; echo new > current/b.txt",
    ]
    look = "find . ! -path './.git/*' -printf '%m %p %y\\n' | sort; ls ..; cat */b.txt twin"
    look += "; cksum a.txt big; git for-each-ref --format='%(refname)'; git fsck --full 2>&1"
    prompts = [doing(f"{look}; ({mess}) > /dev/null") for mess in [*messes, "true"]]
    edits = editor.map(editor.think(str).edit(shop).text, prompts, workers=1)
    assert {edit.value for edit in edits} == {run(editor, shop, look).value}
    assert "error" not in edits[0].value and edits[-1].files == []
    assert (edits[1].files, edits[3].files) == (["lib/b.txt", "src/b.txt"], ["twin"])


def test_a_worktree_inside_the_folder_is_no_part_of_it(editor, shop):
    git(shop, "worktree", "add", ".claude/worktrees/x")
    assert run(editor, shop, "find .claude -type f").value == ""


def test_a_relative_link_to_a_sibling_can_be_read_and_is_no_change(editor, shop):
    write_files(".", {"shared/c.txt": "c\n"})
    (shop / "src/shared").symlink_to("../../shared")
    edit = run(editor, shop, "cat src/shared/c.txt; mv src/shared src/moved")
    assert edit.value == "c\n" and "rename to src/moved" in edit.patch


def test_a_folder_that_the_agent_has_closed_keeps_its_changes(editor, shop):
    command = "echo c > src/b.txt; mkdir new; touch new/d; chmod 0 src/b.txt new/d src new"
    assert run(editor, shop, command).files == ["new/d", "src/b.txt"]


def test_a_file_that_grows_too_large_is_refused(editor, shop, journal):
    edit = run(editor, shop, "truncate -s 257M a.txt", "git checkout -q a.txt")
    assert edit.files == [] and "The largest is a.txt" in journal.tool_results()[0]


def test_the_manuals_command_applies_a_subfolders_patch(editor, shop):
    patch = run(editor, shop / "src", "echo c > b.txt").patch
    git(shop, "apply", "--directory=src", input=patch.encode())
    assert (shop / "src/b.txt").read_text() == "c\n"


def test_compiled_python_is_in_no_patch_although_no_rule_ignores_it(editor, shop):
    (shop / ".gitignore").unlink(missing_ok=True)
    edit = run(editor, shop, f"echo > new.py; {sys.executable} -c 'import new'; ls __pycache__")
    assert edit.value.startswith("new.") and edit.files == ["new.py"]

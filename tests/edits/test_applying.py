"""`Edit.apply()`, and how an edit shows itself."""

import hashlib
import itertools
import json
import os
import pickle
import random
import resource
import shutil
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.folders import contents, doing, write_files

import thinkwell


def edits(editor, folder, *commands, **options):
    plan = editor.think(str).edit(folder)
    return editor.map(lambda command: plan.text(doing(command)), commands, **options)


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_edits_of_one_file_merge_also_from_several_threads(editor, shop):
    commands = [f"sed -i 's/^line {n}$/changed/' a.txt; touch py.typed" for n in range(0, 30, 2)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(thinkwell.Edit.apply, edits(editor, shop, *commands)))
    assert (shop / "a.txt").read_text() == "".join(f"changed\nline {n}\n" for n in range(1, 30, 2))


def test_a_change_lands_in_its_own_place_among_lines_that_look_alike(editor, shop):
    block = "".join(f"same {n}\n" for n in range(9))
    write_files(shop, {"a.txt": f"first\n{block}second\n{block}"})
    [edit] = edits(editor, shop, "sed -i '16s/same/CHANGED/' a.txt")
    write_files(shop, {"a.txt": "new\n" * 10 + f"first\n{block}second\n{block}"})
    edit.apply()
    assert "CHANGED" in (shop / "a.txt").read_text().partition("second")[2]


@pytest.mark.parametrize(
    ("theirs", "ours", "conflict"),
    [
        ("echo theirs > src/b.txt", "echo ours > src/b.txt", "src/b.txt"),
        ("rm src/b.txt", "echo ours >> src/b.txt", "src/b.txt"),
        ("echo theirs >> src/b.txt", "rm src/b.txt", "src/b.txt"),
        ("echo theirs > new", "echo ours > new", "new"),
        ("echo theirs > new", "mkdir new; touch new/inner", "new/inner"),
        ("mkdir new; touch new/inner", "touch new", "new"),
        ("ln -s ../home out", "mkdir out; touch out/escaped", "out/escaped"),
    ],
)
def test_a_conflict_names_the_files_and_changes_nothing(editor, shop, theirs, ours, conflict):
    first, second = edits(editor, shop, theirs, f"{ours}; echo more >> a.txt")
    first.apply()
    before = contents(shop)
    with pytest.raises(thinkwell.EditError, match=conflict) as raised:
        second.apply()
    assert pickle.loads(pickle.dumps(raised.value)).files == [conflict]
    assert contents(shop) == before and not contents("home")


def test_a_write_that_fails_half_way_is_undone(editor, shop):
    [edit] = edits(editor, shop, "rm -r src; echo x >> a.txt; mkdir b; touch b/c; seq 99999 > z")
    before = contents(shop)
    with files_limited_to(100_000), pytest.raises(thinkwell.EditError, match="nothing changed"):
        edit.apply()
    assert contents(shop) == before and not (shop / "b").exists()


def test_a_private_file_stays_private(editor, shop):
    (shop / "a.txt").chmod(0o600), (shop / "src/b.txt").chmod(0o640)
    edits(editor, shop, "echo more >> a.txt; chmod +x src/b.txt")[0].apply()
    assert [(shop / n).stat().st_mode & 0o777 for n in ("a.txt", "src/b.txt")] == [0o600, 0o750]


def test_a_batch_sees_the_folder_as_it_was_at_first(editor, shop):
    def spoil(progress):
        write_files(shop, {"src/b.txt": "spoiled"})

    results = edits(editor, shop, *["cat src/b.txt"] * 3, workers=1, progress=spoil)
    assert results.to_rows() == [{"value": "b\n", "error": None}] * 3


def test_an_edit_can_be_pickled_and_applied_from_another_folder(editor, shop, monkeypatch):
    stored = pickle.dumps(edits(editor, "shop", "echo new > c.txt")[0])
    editor.close()
    monkeypatch.chdir("home")
    pickle.loads(stored).apply()
    assert Path(shop, "c.txt").read_text() == "new\n"


def test_an_edit_shows_as_a_diff_in_which_text_stays_text(editor, shop):
    command = "printf '<img>\\033[2J\\n' | tee src/b.txt; printf '\\0' > binary"
    [edit] = edits(editor, shop, command)
    assert "Binary file\n" in str(edit) and str(edit).endswith("\n-b\n+<img>\\x1b[2J")
    assert '<span class="added">+&lt;img&gt;\\x1b[2J</span>' in edit._repr_html_()
    assert "<img>" not in edit._repr_html_() and "src/b.txt" in repr(edit)


def test_a_rename_that_cannot_be_written_loses_nothing(editor, shop):
    write_files(shop, {"big": "x" * 200_000})
    [edit] = edits(editor, shop, "mv big moved")
    with files_limited_to(100_000), pytest.raises(thinkwell.EditError):
        edit.apply()
    assert (shop / "big").stat().st_size == 200_000


def test_a_step_that_fails_late_is_undone(editor, shop):
    [edit] = edits(editor, shop, "rm a.txt; mkdir -p b/c z; touch b/c/d z/new; echo x > src/b.txt")
    os.mkfifo(shop / "z")
    before = contents(shop)
    with pytest.raises(thinkwell.EditError, match="nothing changed"):
        edit.apply()
    assert contents(shop) == before and not [*shop.glob("b"), *shop.glob(".thinkwell-*")]


def test_a_rename_keeps_the_permissions_of_the_file_and_its_folder(editor, shop):
    (shop / "src").chmod(0o700), (shop / "src/b.txt").chmod(0o600)
    edits(editor, shop, "mv src/b.txt src/c.txt")[0].apply()
    assert [(shop / n).stat().st_mode & 0o777 for n in ("src", "src/c.txt")] == [0o700, 0o600]


def test_a_merged_change_is_not_made_twice(editor, shop):
    write_files(shop, {"a.txt": "x\n" * 10})
    [edit] = edits(editor, shop, "echo x >> a.txt")
    write_files(shop, {"a.txt": "top\n" + "x\n" * 10})
    edit.apply(), edit.apply()
    assert (shop / "a.txt").read_text() == "top\n" + "x\n" * 11


def test_edits_of_a_folder_and_of_one_within_it_take_turns(editor, shop):
    (shop / "a.txt").rename(shop / "src/a.txt")
    both = [
        *edits(editor, shop, "sed -i 's/^line 1$/changed/' src/a.txt"),
        *edits(editor, shop / "src", "sed -i 's/^line 20$/changed/' a.txt"),
    ]
    write_files(shop, {"src/a.txt": (shop / "src/a.txt").read_text() + "more\n"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(thinkwell.Edit.apply, both))
    assert (shop / "src/a.txt").read_text().count("changed") == 2


@pytest.mark.parametrize("way", ["in place", "by renaming"])
def test_a_save_while_it_is_applied_is_never_lost(editor, shop, way):
    def save(pause):
        time.sleep(pause)
        if way == "in place":
            with open(shop / "m10", "a") as file:
                time.sleep(0.002)
                file.write("saved\n")
        else:
            (shop / "draft").write_text(f"{text}saved\n")
            (shop / "draft").replace(shop / "m10")

    text, chance = (shop / "a.txt").read_text(), random.Random(1)
    write_files(shop, originals := {f"m{n}": text for n in range(20)})
    [edit] = edits(editor, shop, "sed -i 1d m*")
    started = time.monotonic()
    pickle.loads(stored := pickle.dumps(edit)).apply()
    usual = time.monotonic() - started
    for _ in range(30):
        write_files(shop, originals)
        with ThreadPoolExecutor() as pool, suppress(thinkwell.EditError):
            pool.submit(save, chance.uniform(0, usual))
            pickle.loads(stored).apply()
        assert (shop / "m10").read_text().endswith("saved\n") and not [*shop.glob(".thinkwell*")]
        assert len({(shop / name).read_text() for name in originals.keys() - {"m10"}}) == 1


APPLYING = """
import os, pickle, sys
edit, left = pickle.load(open("edit.pickle", "rb")), int(sys.argv[1])
import thinkwell._edits.applying, ctypes

def count(event, arguments):
    global left
    left -= event in ("open", "os.rename", "os.remove", "os.link", "os.mkdir")
    left or os.kill(os.getpid(), 9)

sys.addaudithook(count)
edit.apply()
"""


def test_a_kill_at_any_step_loses_no_file_and_the_next_apply_finishes(editor, shop):
    write_files(shop, {"a.txt": "x\n" * 10, "old": "moved"})
    [edit] = edits(editor, shop, "echo x >> a.txt; mkdir d; mv old d/new; echo c > src/b.txt")
    write_files(shop, {"a.txt": "top\n" + "x\n" * 10})  # Merged twice, it would gain two lines.
    Path("edit.pickle").write_bytes(stored := pickle.dumps(edit))
    shutil.copytree(shop, "before", ignore=shutil.ignore_patterns(".git"))
    edit.apply()
    after, was_left = contents(shop), False
    for step in itertools.count(1, 2):
        shutil.rmtree(shop), shutil.copytree("before", shop)
        if subprocess.run([sys.executable, "-c", APPLYING, str(step)]).returncode == 0:
            break
        found = contents(shop)
        assert {"a.txt", "src/b.txt"} <= found.keys() and {"old", "d/new"} & found.keys()
        if not was_left and (was_left := len(found) > 6):
            assert ".thinkwell" not in edits(editor, shop, "ls -AR")[0].value
        pickle.loads(stored).apply()
        assert contents(shop) == after, step
    assert was_left


def test_a_journal_that_came_with_a_checkout_is_not_followed(editor, shop):
    name, content = ".thinkwell-0123456789ab", hashlib.sha256(b"").hexdigest()
    journal = {"inode": 0, "edit": "", "rows": [["planted", None, content, f"{name}-0"]]}
    write_files(shop, {f"{name}.journal": json.dumps(journal), f"{name}-0": ""})
    edits(editor, shop, "touch c")[0].apply()
    assert (shop / "c").exists() and not (shop / "planted").exists()


def test_what_is_private_stays_so_when_it_is_renamed_and_changed(editor, shop):
    (shop / "src").chmod(0o700), (shop / "a.txt").chmod(0o600)
    edits(editor, shop, "mv src lib; mv a.txt z.txt; seq 99 >> z.txt; seq 200 300 > y")[0].apply()
    modes = [(shop / name).stat().st_mode & 0o777 for name in ("lib", "z.txt", "y")]
    assert modes == [0o700, 0o600, (shop / ".gitignore").stat().st_mode & 0o777]


@pytest.mark.parametrize("rest", ["mv util.py u.py", "echo 'from k import *' > key.py"])
def test_private_lines_stay_private_wherever_they_move(editor, shop, rest):
    write_files(shop, {"key.py": "import os\n\nKEY = 1\n", "util.py": "import os\n\nX = 2\n"})
    (shop / "key.py").chmod(0o600), (shop / "util.py").chmod(0o644)
    moving = "mv key.py k.py; echo more >> k.py; echo 'Y = 3' > new.py"
    edits(editor, shop, f"{moving}; {rest}")[0].apply()
    assert (shop / "k.py").stat().st_mode & 0o77 == 0 < (shop / "new.py").stat().st_mode & 0o4


def test_a_file_does_not_gain_its_folders_access_list(editor, shop):
    anyone = 0xFFFFFFFF
    entries = (1, 7, anyone), (2, 4, os.getuid()), (4, 5, anyone), (16, 5, anyone), (32, 0, anyone)
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(shop, "system.posix_acl_default", access)
    except OSError:
        pytest.skip("This disk has no access lists.")
    edits(editor, shop, "echo more >> a.txt")[0].apply()
    assert "system.posix_acl_access" not in os.listxattr(shop / "a.txt")


def test_root_leaves_another_users_files_theirs(editor, shop):
    try:
        os.chown(shop / "src", 1234, 1234), os.chown(shop / "src/b.txt", 1234, 99)
    except OSError:
        pytest.skip("Only root can give a file away.")
    edits(editor, shop, "echo more >> src/b.txt; mkdir src/d; touch src/d/new")[0].apply()
    owners = [(shop / "src" / name).stat()[4:6] for name in ("b.txt", "d", "d/new")]
    assert owners == [(1234, 99), (1234, 1234), (1234, 1234)]


def test_a_subfolder_that_is_a_mount_of_its_own(editor, shop):
    Path("edit.pickle").write_bytes(pickle.dumps(edits(editor, shop, "echo c > src/b.txt")[0]))
    command = ["bwrap", "--dev-bind", "/", "/", "--bind", shop / "src", shop / "src"]
    if not shutil.which("bwrap") or subprocess.run([*command, "true"]).returncode:
        pytest.skip("It needs bubblewrap.")
    subprocess.run([*command, sys.executable, "-c", APPLYING, "-1"], check=True)
    assert (shop / "src/b.txt").read_text() == "c\n"

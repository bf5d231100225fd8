"""`Edit.apply()`, and how an edit shows itself."""

import os
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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

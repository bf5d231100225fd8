"""`file()`, `image()`, `data()`, `tools()` and `skills()`."""

import base64
import io
import json
import re
import zipfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
from PIL import Image
from support.folders import write_files
from support.host import PDF, PNG, posix_only, run_python, script

import thinkwell

ENCODED = {"pdf": base64.b64encode(PDF).decode(), "png": base64.b64encode(PNG).decode()}


def test_text_images_and_files_reach_a_model_in_order(create, server, api):
    server.otherwise = "1"
    plan = create(api).think(int).text("FIRST").file(PDF).text("SECOND").image(PNG).text("THIRD")
    assert plan.record().prompt == plan.render()
    marks = ["FIRST", ENCODED["pdf"], "SECOND", ENCODED["png"], "THIRD"]
    assert re.findall("|".join(map(re.escape, marks)), server.requests[0].text) == marks


def test_no_blank_text_stands_between_attachments(agent, journal):
    agent.think(int).image(PNG).textln().file(PNG).text(script("answer(1)")).run()
    [sent] = journal.params("session/prompt")
    assert [block["type"] for block in sent["prompt"]] == ["image", "image", "text"]


def test_a_pdf_is_refused_before_anything_is_sent(agent, journal, server):
    with thinkwell.open("ollama:m", base_url=server.url) as ollama:
        for thinker in (agent, ollama):
            with pytest.raises(thinkwell.UnsupportedError, match="takes no PDF"):
                thinker.think(int).file(PDF).run()
    assert not journal.prompts() and not server.requests


@pytest.mark.parametrize("saved", ["é </file>\nb\n", "\ufeffé </file>\r\nb\r\n", "é </file>\rb"])
def test_a_text_file_is_quoted_under_its_name(agent, saved):
    write_files("notes", {"to do.md": saved})
    rendered = agent.think(int).text("Read:").file("notes/to do.md").render()
    assert rendered.startswith('Read:\nThe file "to do.md":\n<file-2>\né </file>\nb\n</file-2>\n')


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (b"caf\xe9", ValueError, "UTF-8"),
        ("hello".encode("utf-16-le"), ValueError, "UTF-16"),
        (io.BytesIO(), ValueError, "seek"),
        (io.StringIO("text"), TypeError, '"rb"'),
        pytest.param("/dev/zero", ValueError, "32 MiB", marks=posix_only),
        ("missing.pdf", FileNotFoundError, "missing.pdf"),
        (7, TypeError, "a path"),
    ],
)
def test_a_file_that_cannot_be_sent(agent, source, error, message):
    with pytest.raises(error, match=message):
        agent.think(int).file(source)


def test_an_image_from_an_open_file_or_from_pil(agent, journal):
    photo, rotated = Image.new("CMYK", (3, 1)), Image.Exif()
    rotated[0x0112] = 6
    photo.save("photo.jpg", exif=rotated)
    with Image.open("photo.jpg") as opened:
        agent.think(int).image(io.BytesIO(PNG)).image(opened).text(script("answer(1)")).run()
    first, second, _ = journal.params("session/prompt")[0]["prompt"]
    assert first["data"] == ENCODED["png"]
    assert Image.open(io.BytesIO(base64.b64decode(second["data"]))).size == (1, 3)


def test_a_files_content_and_place_are_in_the_cache_key(create, server):
    server.play(*"1234")
    plan = create(cache="answers.db").think(int)
    plans = [
        plan.text("ab"),
        plan.text("ab").file(PDF),
        plan.text("ab").file(PDF + b" "),
        plan.text("a").file(PDF).text("b"),
    ]
    assert [each.run() for each in plans * 2] == [1, 2, 3, 4] * 2


@dataclass
class Order:
    day: date
    note: str


def test_data_is_quoted_as_json(agent):
    plan = agent.think(int)
    opening, body, closing, *_ = (
        plan.data([Order(date(2026, 1, 2), "</data>")]).render().split("\n")
    )
    assert (opening, closing) == ("<data-2>", "</data-2>")
    assert json.loads(body) == [{"day": "2026-01-02", "note": "</data>"}]
    assert plan.data("a", "my rows").render().startswith('<my_rows>\n"a"\n')
    with pytest.raises(TypeError, match="data"):
        plan.data(object())


def test_several_tools(agent):
    def one():
        return 1

    two = {"name": "two", "description": "", "handler": lambda: 2}
    plan = agent.think(str).text(script("answer(call('one') + call('two'))"))
    assert plan.tools(iter([one, two])).run() == "12"
    with pytest.raises(ValueError, match="taken"):
        plan.tool(one).tools([one])
    with pytest.raises(TypeError, match="list of tools"):
        plan.tools(one)


@posix_only
def test_every_skill_under_a_folder(agent):
    def skill(name):
        return f"---\nname: {name}\ndescription: About {name}\n---\nBody"

    places = ["skills/b", "skills/group/a", "skills/b/example", "elsewhere/linked"]
    write_files(".", {f"{place}/SKILL.md": skill(Path(place).name) for place in places})
    Path("skills/linked").symlink_to("../elsewhere/linked")
    Path("skills/loop").symlink_to(".")
    rendered = agent.think(int).skills("skills").render()
    assert re.findall(r"About (\w+)", rendered) == ["b", "a", "linked"]
    write_files(".", {"lower/skill.md": skill("lower")})
    for folder, message in [("home", "no SKILL.md"), ("missing", "missing"), ("lower", "spelled")]:
        with pytest.raises(thinkwell.SkillError, match=message):
            agent.think(int).skills(folder)


def sideways(format):
    image, tags, saved = Image.new("RGB", (40, 20)), Image.Exif(), io.BytesIO()
    tags[0x0112] = 6
    image.save(saved, format, exif=tags)
    return saved.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_photo_with_a_rotation_tag_is_sent_upright(create, server, format):
    Path("photo").write_bytes(sideways(format))
    server.otherwise = "1"
    create().think(int).image("photo").file("photo").run()
    for encoded in re.findall(f'image/{format.lower()};base64,([^"]+)', server.requests[0].text):
        sent = Image.open(io.BytesIO(base64.b64decode(encoded)))
        assert sent.size == (20, 40) and 0x0112 not in sent.getexif()
    assert server.requests[0].text.count(";base64,") == 2


def test_without_pillow_such_a_photo_is_refused():
    Path("photo.jpg").write_bytes(sideways("JPEG"))
    source = """
import sys, thinkwell, thinkwell.testing
sys.modules["PIL"] = None
with thinkwell.testing.fake():
    thinkwell.open("claude").think(int).image("photo.jpg")
"""
    assert "pip install Pillow" in run_python("-c", source).stderr


def zipped(name):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr(name, "<x/>")
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.docx", zipped("word/document.xml"), "a Word document.*Save it as PDF"),
        ("a.xlsx", zipped("xl/workbook.xml"), "an Excel workbook.*CSV UTF-8"),
        ("a.zip", zipped("a.txt"), "a ZIP archive"),
        ("a.txt", "Größe".encode("cp1252"), "Windows-1252.*Save it as UTF-8"),
        ("a.txt", "Größe".encode("utf-16"), "UTF-16 text"),
        ("a.heic", b"\0\0\0\x18ftypheic", "HEIC.*Convert it"),
        ("a.PDF", b"", "named as a PDF, but is empty"),
        ("a.pdf", b"<html>Not found</html>", "holds only text"),
    ],
)
def test_a_file_of_another_kind_is_named_with_its_cure(create, name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        create().think(int).file(name)

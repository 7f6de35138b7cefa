import datetime
import gzip
import json
import random

import pytest
from support import lines_of, texts_of
from workbooks import ods, parts_of, xlsx, zipped

import tokenloom as tl

PLAIN = [["id", "text"], [1, "a b"], [2, "c"]]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (PLAIN, [2, 3]),
        ([["Export of 3 May"], [], ["ID", " Text "], [1, "a b"], [], ["", ""], [2, "c"]], [4, 7]),
        ({50: [None, None, "text"], 51: [None, None, "a b"], 90: [None, None, "c"]}, [51, 90]),
        ([[None, "a b"], [None, "c"]], [1, 2]),
    ],
)
def test_sheets_as_people_fill_them(build, write, rows, lines):
    corpus = build(write("A.XLSX", xlsx(rows)))
    assert (texts_of(corpus), lines_of(corpus), corpus.manifest.counts.records) == (["a b", "c"], lines, 2)


def test_other_kinds_and_names(build, write, tmp_path):
    write("data/a.ods", ods([None, "Text", "a b", None, "c"]))
    write("data/b.xlsm", xlsx(PLAIN))
    write("data/c.xlsx", xlsx([]))
    write("data/~$b.xlsm", "Excel's mark on a workbook that is open")
    corpus = build(tmp_path / "data")
    assert (texts_of(corpus), lines_of(corpus)) == (["a b", "c"] * 2, [7, 13, 2, 3])
    assert texts_of(build(write("download", xlsx(PLAIN)), format="excel")) == ["a b", "c"]


def test_cells_read_as_people_see_them(build, write):
    shown = [
        (7, "7"),
        (-7.5, "-7.5"),
        (1.1 * 3, "3.3"),
        (4111111111111110, "4111111111111110"),
        (1e20, "1e+20"),
        ("007", "007"),
        (' "two",\nlines ', ' "two",\nlines '),
        (False, "FALSE"),
        (datetime.date(2024, 1, 2), "2024-01-02"),
        (datetime.datetime(2024, 1, 2, 3, 4), "2024-01-02 03:04:00"),
        (datetime.time(3, 4), "03:04:00"),
        (datetime.timedelta(hours=30, seconds=5), "30:00:05"),
    ]
    corpus = build(write("a.xlsx", xlsx([["text", 2024], *([cell, cell] for cell, _ in shown)])), keep="2024")
    kept = [corpus.source(document).fields["2024"] for document in range(len(corpus))]
    assert texts_of(corpus) == kept == [text for _, text in shown]
    assert lines_of(corpus) == list(range(2, 2 + len(shown)))


def test_every_row_is_accounted_for_wherever_blocks_are_cut(build, write, monkeypatch):
    monkeypatch.setattr("tokenloom.records.workbook._MOST_CELLS", 7)
    draw, progress = random.Random(0), []
    rows = [draw.choice([[], [line, None], [line, "#N/A"], ["#N/A", f"row {line}"]]) for line in range(2, 100)]
    path = write("a.xlsx", xlsx([["id", "text"], *rows]))
    corpus = build(path, keep="id", on_error="skip", progress=lambda *step: progress.append(step))
    assert texts_of(corpus) == [row[1] for row in rows if row and row[0] == "#N/A"]
    assert texts_of(corpus) == [f"row {line}" for line in lines_of(corpus)]
    dropped = [(row[0], "not text" if row[1] else "empty") for row in rows if row and row[0] != "#N/A"]
    assert [(record.line, record.reason) for record in corpus.dropped()] == dropped
    assert progress[-1] == (path.stat().st_size,) * 2


def test_columns_are_numbered_from_a(build, write):
    assert texts_of(build(write("a.xlsx", xlsx([[None, "b", "c"]])), no_header=True, text="2")) == ["b"]


def test_a_sheet_is_never_chosen_in_silence(build, write):
    other = [["text"], ["other"]]
    path = write("a.xlsx", xlsx(Notes=[["Read me"]], Data=PLAIN, Void=[], Old=other, hidden=["Old"]))
    corpus = build(path)
    hidden, chosen = corpus.manifest.shards[0].notes
    assert texts_of(corpus) == ["a b", "c"]
    assert (hidden.endswith("'Old'"), "sheet 'Data'" in chosen, chosen.endswith("'Notes'")) == (True,) * 3
    assert texts_of(build(path, sheet="old")) == ["other"]
    with pytest.raises(tl.InputError, match="no sheet 'New'; the sheets are: 'Notes', 'Data', 'Void', 'Old'"):
        build(path, sheet="New")
    with pytest.raises(tl.InputError, match=r"'Notes', 'Data' could each be meant, and none has a column 'body'"):
        build(path, text="body")
    with pytest.raises(tl.InputError, match=r"the sheets 'Train', 'Test' could each be meant.*--sheet"):
        build(write("b.xlsx", xlsx(Train=PLAIN, Notes=[["Read me"]], Test=other)))


def test_another_sheet_is_another_job(build, write):
    path = write("a.xlsx", xlsx(Train=PLAIN, Test=PLAIN))
    with pytest.raises(tl.TokenloomError, match=r"sheet.*--overwrite"):
        build(path, sheet="Test", out=build(path, sheet="Train").path)
    assert "sheet" not in json.loads((build(iter(["a"])).path / "manifest.json").read_text())["settings"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["Title"], ["id", "body"], [1, "a"]], "line 2: there is no field 'text'; the fields are: 'id', 'body'"),
        ([["id", "kind"], [1, "text"], [2, "image"]], "line 1: there is no field 'text'"),
        ([["sentence"], ["hello there"]], "line 1: 'sentence' could be a header or a record"),
        ([["text", "text"], ["a", "b"]], "line 1: 2 columns are named 'text'"),
        ([["text"], ["a"], ["#NAME?"]], r"line 3: the field 'text' holds the error #NAME\?"),
    ],
)
def test_a_doubtful_sheet_names_file_row_and_remedy(build, write, rows, message):
    with pytest.raises(tl.InputError, match=f"a.xlsx, {message}"):
        build(write("a.xlsx", xlsx(rows)))


def test_what_is_no_workbook(build, write):
    for name, content, message in [
        ("a.xls", "id\ttext\n1\ta\n", "cannot be read as a workbook.*--format"),
        ("a.xlsx", "", "cannot be read as a workbook"),
        ("a.xlsx.gz", gzip.compress(xlsx(PLAIN)), "inside an archive"),
        ("a.csv", xlsx(PLAIN), "--format excel"),
    ]:
        with pytest.raises(tl.InputError, match=message):
            build(write(name, content))


def test_a_damaged_workbook_gives_an_error_or_the_right_texts(gpt2, write):
    sound, draw, refused = zipped(parts_of(xlsx(PLAIN))), random.Random(0), 0
    for at in draw.sample(range(len(sound)), 60):
        for content in (sound[:at], sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]):
            try:
                documents = tl.preview(write("a.xlsx", content), tokenizer=gpt2)
            except tl.InputError:
                refused += 1
            else:
                assert [gpt2.decode(document["ids"][:-1]) for document in documents] == ["a b", "c"]
    assert refused > 90

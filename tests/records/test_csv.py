import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import FIVE
from support import lines_of, texts_of

import tokenloom as tl

cells = st.text('ab ,;"\r\n\té', max_size=90)


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def test_a_headerless_column_is_all_records(build, write):
    corpus = build(write("a.csv", "".join(f'"{line}"\n' for line in FIVE)))
    assert (texts_of(corpus), lines_of(corpus)) == (FIVE, [1, 2, 3, 4, 5])
    assert "no header" in corpus.manifest.shards[0].notes[0]


def test_a_first_line_of_one_word_is_ambiguous(build, write):
    path = write("a.csv", "sentence\nhello there\n")
    with pytest.raises(tl.InputError, match=r"--text sentence.*--no-header"):
        build(path)
    assert texts_of(build(path, text="sentence")) == ["hello there"]
    assert texts_of(build(path, no_header=True)) == ["sentence", "hello there"]


@given(
    st.lists(st.tuples(cells, cells.filter(bool)), min_size=1, max_size=5), st.sampled_from(",;\t"), st.integers(12, 80)
)
@settings(max_examples=40)
@pytest.mark.bounds
def test_agrees_with_python_wherever_blocks_are_cut(build, write, monkeypatch, rows, delimiter, block):
    monkeypatch.setattr("tokenloom.records.window.BLOCK_BYTES", block)
    corpus = build(write("a.csv", as_csv([("id", "text"), *rows], delimiter=delimiter)), keep=["id"])
    assert [(corpus.source(n).fields["id"], text) for n, text in enumerate(texts_of(corpus))] == rows
    lines = [2 + sum(1 + "".join(row).count("\n") for row in rows[:count]) for count in range(len(rows))]
    assert lines_of(corpus) == lines


def test_cells_are_never_interpreted(build, write):
    assert texts_of(build(write("a.csv", "text\nnull\nNA\n007\n1e3\n a \n"))) == ["null", "NA", "007", "1e3", " a "]


@pytest.mark.parametrize(
    "content",
    [
        "id,text\n1,a b\n2,c",
        "\ufeffid,text\r\n1,a b\r\n2,c\r\n",
        "id,text\r1,a b\r2,c\r",
        'id, text\n1, "a b"\n2, c\n',
        "My export\n\ntext\na b\nc\n",
        pytest.param("wide column," * 8000 + "text\n" + "," * 8000 + "a b\n" + "," * 8000 + "c\n", id="wide"),
        "sep=;\nid;text\n1;a b\n2;c\n",
        "Export of 3 May\n,\n\nID, Text \n1,a b\n\n   \n2,c\n,,,\n",
        '"id"\t"TEXT"\n1\t"a b"\n2\tc\n',
    ],
)
def test_files_as_people_save_them(build, write, content):
    assert texts_of(build(write("A.CSV", content))) == ["a b", "c"]


@pytest.mark.bounds
def test_a_row_of_only_delimiters_is_no_record(build, write):
    corpus = build(write("a.csv", 'id, text, n\n1, a, 2\n,,\n, , \r\n,\n2,,\n"","",""\n3, b, 4\n,,'))
    assert (lines_of(corpus), [record.line for record in corpus.dropped()]) == ([2, 8], [6, 7])


def test_options_for_other_dialects(build, write):
    assert texts_of(build(write("a.tsv", 'text\tn\n"Hi" he said\t1\n'), no_quotes=True)) == ['"Hi" he said']
    assert texts_of(build(write("a.csv", "1,a\n2,b\n"), no_header=True, text="2")) == ["a", "b"]
    assert texts_of(build(write("a.csv", "text\ncafé, oui\n".encode("cp1252")), encoding="cp1252", delimiter=";")) == [
        "café, oui"
    ]
    assert texts_of(build(write("a.csv", "text\ncafé\n".encode("utf-16")), encoding="utf-16")) == ["café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,body\n1,a\n", "line 1: there is no field 'text'; the fields are: 'id', 'body'"),
        ("Export,,\n,id,body\n0,1,a\n", "line 2: there is no field 'text'; the fields are: '', 'id', 'body'"),
        ("id;body\n1;a b\n", "fields are: 'id', 'body'"),
        ("id,text\n1,a\n2,b, c\n", "line 3: the row does not have 2 cell"),
        ("id,text,label\n1,a\nb,x\n", "line 2: the row does not have 3 cell"),
        ('text\n"a" b\n', "line 2: a cell goes on after its closing quote.*--no-quotes"),
        ('text\na\n"b\nc\n', "line 3: a quote is never closed"),
        ("id,type,content\n1,image,a cat\n2,text,hello\n", "line 1: .*fields are: 'id', 'type', 'content'"),
        ("one record\nText\nlast record\n", "line 2: 'text' could be a header under a title, or a record"),
        ("one record\nwell, two\nthird record\n", "line 2: most rows have one cell"),
        ('id\ttext\n1\t"Hello\n2\tsecond\n3\tit is 5"\n', "line 2: a quote here runs on to line 4.*--no-quotes"),
        ("text,text\na,b\n", "2 columns are named 'text'"),
        (b"text\ncaf\xe9\n", "line 2: the field 'text' is not UTF-8"),
    ],
)
@pytest.mark.bounds
def test_bad_input_names_file_line_and_remedy(build, write, content, message):
    with pytest.raises(tl.InputError, match=f"a.csv.*{message}"):
        build(write("a.csv", content))


def test_csv_spectrum(shared, build):
    folder = shared / "real" / "csv-spectrum"
    # The expected file of the twelfth does not match its CSV.
    paths = [path for path in (folder / "csvs").iterdir() if path.stem != "location_coordinates"]
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((folder / "json" / f"{path.stem}.json").read_text())
        first, *others = expected[0]
        corpus = build(path, text=first, keep=others)
        assert [{first: text} | corpus.source(n).fields for n, text in enumerate(texts_of(corpus))] == expected


def test_banking77(shared, build):
    path = shared / "real" / "banking77_test.csv"
    with path.open(newline="") as file:
        assert texts_of(build(path)) == [row["text"] for row in csv.DictReader(file)]


def test_a_stray_quote_never_hides_rows(build, write):
    with pytest.raises(tl.InputError, match="line 2: a quote here runs on to line 4"):
        build(write("a.csv", 'id,text\n1,"oops\n2,two\n3,"three"\n4,four\n'), on_error="skip")


def test_lines_are_counted_by_the_header_s_line_end(build, write):
    assert lines_of(build(write("a.csv", 'text\rone a\r"two\nb"\rthree c\r'))) == [2, 3, 4]

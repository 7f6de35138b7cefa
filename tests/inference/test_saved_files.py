"""However a table was saved, `transform` writes the results of the clean file."""

import pytest
from models import ECHO, rows
from workbooks import xlsx

import tokenloom as tl

TABLE = [["id", "text"], [7, "a b"], [8, None], [9, "c"]]
SAVED = {
    "clean.csv": "id,text\n7,a b\n8,\n9,c\n",
    "WINDOWS.CSV": "\ufeffid;text\r\n7;a b\r\n;\r\n8;\r\n9;c\r\n;\r\n",
    "titled.tsv": "Export\t\n\t\nid\ttext\n\n7\ta b\n8\t\n9\tc",
    "plain.xlsx": xlsx(TABLE),
    "titled.xlsx": xlsx(Notes=[["Read me"]], Data=[["Export"], [], *TABLE[:2], [], *TABLE[2:]]),
}


@pytest.fixture
def echo(write, tmp_path):
    def echo(name, content, **options):
        handler = write("model/handler.py", ECHO)
        tl.transform(write(name, content), handler.parent, tmp_path / "out", handler=handler, **options)
        return rows(tmp_path / "out" / f"{name}.out")

    return echo


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("options", [{"join": True}, {"keep": "id,text"}], ids=str)
def test_a_result_for_each_record(echo, name, options):
    expected = [{"id": str(number), "text": text or "", "got": text or ""} for number, text in TABLE[1:]]
    assert echo(name, SAVED[name], **options) == expected


def test_a_named_sheet_with_a_broken_cell(echo):
    content = xlsx(Train=TABLE, Test=[["text"], [], ["#REF!"], ["d"]])
    with pytest.raises(tl.InputError, match="--sheet"):
        echo("a.xlsx", content)
    broken, sound = echo("a.xlsx", content, sheet="Test", on_error="skip")
    assert (broken["line"], sound) == (3, {"got": "d"})

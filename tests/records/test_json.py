import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EOS, awkward_text, jsonl, lines_of, texts_of

import tokenloom as tl
from tokenloom.records.pieces import cut_file
from tokenloom.records.reader import read_piece
from tokenloom.records.records import Context, Field, ReadOptions

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "a", "é\n"]), inner),
    max_leaves=6,
)


@pytest.fixture(params=[7, 1 << 20])
def any_block_size(request, monkeypatch):
    """After the head, which shows the format, reads are tiny, so that records straddle them."""
    from tokenloom.records import window

    extend = window.Window._read

    def small(self):
        monkeypatch.setattr(window, "BLOCK_BYTES", request.param if hasattr(self, "head") else 64)
        extend(self)

    monkeypatch.setattr(window.Window, "_read", small)


@given(
    st.lists(st.tuples(values, awkward_text.filter(bool), values), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from(["lines", "array", "pretty"]),
)
@settings(max_examples=40)
def test_agrees_with_python(build, write, any_block_size, rows, escaped, form):
    records = [{"before": before, "text": text, "after": after} for before, text, after in rows]
    if form == "array":
        content = json.dumps(records, ensure_ascii=escaped)
    else:
        content = "\n".join(
            json.dumps(r, ensure_ascii=escaped, indent=2 if form == "pretty" else None) for r in records
        )
    corpus = build(write("a.json" if form != "lines" else "a.jsonl", content), keep="after")
    assert texts_of(corpus) == [text for _, text, _ in rows]
    for document, (_, _, after) in enumerate(rows):
        kept = corpus.source(document).fields["after"]
        assert (
            kept == after
            if after is None or isinstance(after, str)
            else json.dumps(json.loads(kept)) == json.dumps(after)
        )


@pytest.mark.bounds
def test_damaged_lines_are_judged_as_python_judges_them(build, write):
    draw = random.Random(0)
    sound = '{"a": [1, -2.5e+3, {"b": null}, [], {}, true, -Infinity], "text": "x\\n\\u00e9\\"y", "z": NaN}'
    lines, expected = [], {}
    for number in range(1, 4001):
        chars = list(sound)
        for _ in range(draw.randint(1, 2)):
            at = draw.randrange(len(chars))
            chars[at : at + draw.randint(0, 1)] = draw.choice(["", *'{}[],:"\\ 0.e-u\t'])
        lines.append("".join(chars))
        try:
            text = json.loads(lines[-1])["text"]
            expected |= {number: text} if isinstance(text, str) and text else {}
        except (ValueError, KeyError, TypeError):
            pass
    corpus = build(write("a.jsonl", "\n".join([sound, *lines])), on_error="skip")
    assert 300 < len(expected) < 3000
    assert dict(zip((line - 1 for line in lines_of(corpus)[1:]), texts_of(corpus)[1:], strict=True)) == expected
    assert corpus.manifest.counts.records == 4001


def test_empty_texts_are_counted_and_lines_still_trace(build, write):
    corpus = build(write("a.jsonl", jsonl(["a", "", "b"]) + '\n  \r\n{"text": null}\n{"text": "c"}'))
    assert (texts_of(corpus), lines_of(corpus)) == (["a", "b", "c"], [1, 3, 7])
    assert [(record.line, record.reason) for record in corpus.dropped()] == [(2, "empty"), (6, "empty")]
    assert (corpus.manifest.counts.records, corpus.manifest.counts.empty) == (5, 2)


def test_half_a_surrogate_pair(build, write):
    corpus = build(write("a.jsonl", '{"text":"a", "b":"\\udc00"}\n{"text":"hi \\ud83d"}\n{"text":"\\ud83d\\ude42"}\n'))
    assert (texts_of(corpus), corpus.manifest.counts.repaired) == (["a", "hi \ufffd", "🙂"], 1)


def test_an_unused_field_may_change_its_type(build, write):
    records = [{"text": "a", "meta": meta} for meta in (None, {"x": 1}, "s", [1])]
    assert len(build(write("a.jsonl", jsonl(records)))) == 4


def test_dotted_names(build, write):
    records = [
        {"a": {"b": {"c": "nested"}}},
        {"a.b.c": "flat", "a": {"b": {"c": "no"}}},
        {"x": 1, "a": {"b.c": "mixed"}},
    ]
    assert texts_of(build(write("a.jsonl", jsonl(records)), text="a.b.c")) == ["nested", "flat", "mixed"]
    assert texts_of(build(iter(records), text="a.b.c")) == ["nested", "flat", "mixed"]


@pytest.mark.bounds
def test_an_array_traces_to_line_and_item(build, write, any_block_size):
    corpus = build(write("a.json", '\ufeff\n[\n {"text": "a"}, "b",\n\n {\n"text": "c"}\n]\n\n'))
    assert [(source.line, source.item) for source in map(corpus.source, range(3))] == [(3, 1), (3, 2), (5, 3)]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_other_line_ends_and_joined_byte_order_marks(build, write, newline):
    corpus = build(write("a.jsonl", ("\ufeff" + jsonl(["a"]) + "\ufeff" + jsonl(["b"])).replace("\n", newline)))
    assert (texts_of(corpus), lines_of(corpus)) == (["a", "b"], [1, 2])


def test_giant_rows(build, write):
    corpus = build(write("a.jsonl", jsonl(["x", "ab " * 20_000_000, "a" * 5_000_000, "y"])))
    assert (corpus[1][0], (corpus[1][1:-2] == 450).all(), corpus[1][-2:].tolist()) == (397, True, [220, EOS])
    assert (corpus[2][:-1] == 24794).all()  # "aaaa"
    assert (corpus.lengths.tolist(), lines_of(corpus)) == ([2, 20_000_002, 1_250_001, 2], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "b"\n', "line 2: not valid JSON.*--on-error skip"),
        ("a.jsonl", '{"text": "a"}{"text": "b"}\n', "line 1: not valid JSON .Extra data"),
        ("a.jsonl", '{"Text": "a", "m": {"id": 1}}', "fields are: 'Text', 'm.id'. Did you mean 'Text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": 7}', "line 2: the field 'text' holds a number"),
        ("a.jsonl", '{"text": ["a"]}', "holds a list"),
        ("a.jsonl", '{"text": "a"}\n[1]', "line 2: the record is a list"),
        (
            "a.jsonl",
            b'{"text": "a"}\n{"text": "caf\xe9"}',
            "line 2: the field 'text' is not UTF-8 .byte 0xe9.*--encoding",
        ),
        ("a.jsonl", '{"text": "a"}'.encode("utf-16"), "UTF-16.*--encoding utf-16"),
        ("a.jsonl", '{"text": "a", "b": ' + "[" * 100_000, "nested more than 512"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2: item 3: not valid JSON .the file is cut short"),
        ("a.json", '[{"text": "a"},\n{"text": b},\n{"text": "c"}]', "line 2: item 2: not valid JSON"),
        ("a.json", '[{"text": "a"}\n{"text": "b"}]', "line 2: not valid JSON .a comma is missing before item 2"),
        ("a.json", '["a",\n,\n"b"]', "line 3: not valid JSON .there is an extra comma before item 2"),
        ("a.json", '["a",\n]', "line 2: not valid JSON .there is an extra comma before the closing bracket"),
        ("a.json", '[{"text": "a"}, {"x": 1}]', "line 1: item 2: there is no field"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: there is more after the JSON array"),
        ("a.json", '{\n"data": [{"text": "a"}]}', "fields are: 'data'"),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.bounds
def test_bad_input_names_file_line_and_remedy(build, write, name, content, message):
    with pytest.raises(tl.InputError, match=f"{name}.*{message}"):
        build(write(name, content))


@pytest.mark.bounds
def test_an_array_s_commas_are_judged_as_python_judges_them(write, any_block_size, monkeypatch):
    monkeypatch.setattr("tokenloom.records.json._MOST_VALUES", 4)
    draw, verdicts = random.Random(0), set()
    for _ in range(200):
        items = [json.dumps("a" * draw.randrange(20)) for _ in range(draw.randrange(12))]
        commas = [0, *[1] * (len(items) - 1), 0][: len(items) + 1]
        commas[draw.randrange(len(commas))] += draw.choice([-1, 0, 1, 256])
        gaps = [f"{' ' * draw.randrange(20)}{',' * count}{' ' * draw.randrange(20)}" for count in commas]
        path = write("a.json", "[" + "".join(map(str.__add__, gaps, [*items, "]"])))
        options = ReadOptions((Field("text"),))
        blocks = read_piece(Context("a.json", 0, options, []), cut_file(str(path), options, 1 << 30)[0])
        try:
            expected = json.loads(path.read_text())
        except ValueError:
            expected = None
            with pytest.raises(tl.InputError, match="comma"):
                list(blocks)
        else:
            assert [bytes(text).decode() for block in blocks for text in block.parse().columns[0].texts] == expected
        verdicts.add(expected is None)
    assert verdicts == {True, False}


def test_objects_one_after_another_need_no_commas(build, write):
    assert texts_of(build(write("a.json", '{"text": "a"},\n{"text": "b"}\n{"text": "c"},\n'))) == ["a", "b", "c"]


def test_stray_lines_are_skipped_and_never_become_records(build, write):
    for first in ("[INFO] start", "[1, 2]", '{ "id": 1,\n"x"\n}'):
        assert texts_of(build(write("a.jsonl", f'{first}\n{{"text": "a"}}'), on_error="skip")) == ["a"]
    assert texts_of(build(write("a.jsonl", '{\n{"text": "a"}'), on_error="skip", format="jsonl")) == ["a"]


def test_null_on_the_way_to_a_field_is_empty(build, write):
    records = [{"m": None}, {"m": {"t": "a"}}]
    for source in (write("a.jsonl", jsonl(records)), iter(records)):
        assert build(source, text="m.t").manifest.counts.empty == 1

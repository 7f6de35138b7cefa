"""The page, in headless Chromium. These tests are one file so that they share one browser and one server."""

import csv
import json
import re
import shutil
import socket
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from support import write_pair

import tokenloom as tl
from tokenloom.viewer.app import make_app
from tokenloom.viewer.losses import Losses
from tokenloom.viewer.subject import Subject

UNWANTED = "gpu", "quic", "background-networking", "component-update", "sync"
QUIET = ["--no-first-run", *(f"--disable-{name}" for name in UNWANTED)]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def server():
    """It serves whichever application is in `app`."""
    served = SimpleNamespace(app=None)

    async def app(scope, receive, send):
        await served.app(scope, receive, send)

    running = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        served.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        yield served
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()


@pytest.fixture
def view(tab, server):
    """Open an address of a corpus or a run. A script error, or a request to anywhere else, fails the test."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: re.search("status of 4", message.text) or faults.append(message.text),
        "request": lambda request: request.url.startswith(server.url) or faults.append(request.url),
    }

    def view(source, address, losses=None):
        tab.goto("about:blank")
        server.app = make_app(Subject(source, "<i>name</i>", losses))
        tab.goto(f"{server.url}/#/{address}")
        expect(tab.locator("main")).to_have_attribute("aria-busy", "false")
        return tab

    for event in listeners.items():
        tab.on(*event)
    yield view
    for event in listeners.items():
        tab.remove_listener(*event)
    assert not faults


def arrives(page, address, title):
    expect(page).to_have_url(re.compile(f"#/{re.escape(address)}$"))
    expect(page).to_have_title(re.compile(f"^{re.escape(title)} · "))
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def tooltip(page):
    names, values = (page.locator(f"#tooltip {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def cells(rows):
    return rows.evaluate_all("rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))")


def spiky(steps, *spikes):
    values = 3 + np.random.default_rng(0).normal(0, 0.02, steps)
    values[np.array(spikes) - 1] += 2
    return Losses("loss", np.arange(1, steps + 1), values, [])


def test_the_overview_of_a_blend(view, data):
    run = tl.Run([data.plain, data.examples], "pack", 32, 4, steps=10, weights=[3, 1])
    page = view(run, "")
    tokens, report = data.plain.token_count + data.examples.token_count, run.report()["corpora"]
    fill = 0.75 * report[0]["fill"] + 0.25 * report[1]["fill"]
    assert page.locator(".tile strong").all_text_contents() == ["81", f"{tokens:,}", "10", f"{fill:.1%}", "3"]
    blend = cells(page.locator("section", has_text="Share of the rows").locator("tbody tr"))
    assert [row[:3] for row in blend] == [["plain", "75%", "30"], ["examples", "25%", "10"]]
    bars = page.locator(".histogram").first.locator("span:first-child").all_text_contents()
    assert sum(map(int, filter(None, bars))) == 60
    expect(page.locator("section", has_text="Sources").first).to_contain_text("plain.jsonl100%60")
    expect(page.locator("section", has_text="made no document")).to_contain_text("plain.jsonl:62the field 'text' holds")
    with page.expect_download() as download:
        page.click("text=Download the list")
    assert [json.loads(line)["line"] for line in download.value.path().read_text().splitlines()] == [61, 62]
    page.click("text=examples.jsonl:21")
    arrives(page, "document/20?corpus=1", "Document 20")
    expect(page.locator("#sightings")).to_have_text("No step of this run holds it.")


@pytest.mark.parametrize(
    ("corpus", "layout", "options"),
    [
        ("plain", "concat", {}),
        ("plain", "concat", {"isolate": True}),
        ("plain", "concat", {"order": "megatron", "steps": 3}),
        ("plain", "pad", {}),
        ("plain", "windows", {"overlap": 8}),
        ("examples", "pack", {"too_long": "cut-start"}),
    ],
)
def test_a_step_shows_exactly_its_batch(view, data, gpt2, corpus, layout, options):
    run = tl.Run(getattr(data, corpus), layout, 32, 4, **options)
    batch, page = run.batch(1), view(run, "step/2")
    expect(page.locator(".row")).to_have_count(4)
    for number, row in enumerate(page.locator(".row").all()):
        size, spans = batch.attention_mask[number].sum(), batch.spans[batch.spans.row == number]
        tokens = row.locator(".token:not(.beyond)")
        assert tokens.all_text_contents() == [gpt2.decode([id_]) for id_ in batch.input_ids[number, :size]]
        learned = row.locator(".token:not(.idle)").all_text_contents()
        assert learned == [gpt2.decode([id_]) for id_ in batch.targets[number] if id_ != -100]
        assert row.locator(".padding").all_text_contents() == [f"{32 - size} padding, with no loss"] * int(size < 32)
        lines = [f"{corpus}.jsonl:{span.document + 1}" for span in spans if span.column < 32 or len(learned) == 32]
        assert row.locator(".source").all_text_contents() == lines


def test_an_injection_is_shown_where_it_lies(view, data, gpt2):
    run = tl.Run(data.plain, "concat", 32, 2).inject("One", sample=0).inject("A canary", step=2, row=1, column=5)
    page = view(run, "search?q=canary")
    page.locator(".hit:has(.injected) .badge").click()
    row = page.locator(".row")
    expect(row.locator(".marked")).to_have_text([" can", "ary"])
    expect(row.locator(".piece:has(.injected)")).to_have_text("Injectedpatch 1, 4 tokensA canary<|endoftext|>")
    assert "".join(row.locator(".token:not(.beyond)").all_text_contents()) == gpt2.decode(run.batch(1).input_ids[1])


def test_a_token_tells_its_id_and_position_to_the_pointer_and_the_keyboard(view, data):
    run = tl.Run(data.examples, "pack", 64, 2)
    batch, page = run.batch(0), view(run, "step/1")
    column = int(batch.spans[1].column)
    page.locator(".row .token").nth(column + 1).hover()
    hovered = tooltip(page)
    assert hovered == {
        "id": str(batch.input_ids[0, column + 1]),
        "position": "1",
        "column": str(column + 1),
        "in document": "1",
        "loss": "no",
        "next target": "none",
    }
    page.mouse.move(0, 0)
    page.locator(".source").nth(1).focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert tooltip(page) == hovered
    page.keyboard.press("End")
    assert (tooltip(page)["id"], tooltip(page)["loss"]) == ("50256", "yes")
    page.keyboard.press("Escape")
    expect(page.locator("#tooltip")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    arrives(page, "step/2", "Step 2")


def test_keys_and_history_move_between_steps_and_views(view, data):
    page = view(tl.Run(data.plain, "concat", 32, 2, steps=50), "step/1")
    for key in ("ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    arrives(page, "step/3", "Step 3")
    page.go_back()
    arrives(page, "step/4", "Step 4")
    page.fill("#number", "50")
    page.keyboard.press("Enter")
    arrives(page, "step/50", "Step 50")
    page.keyboard.press("Escape")
    page.keyboard.type("jj")
    expect(page.locator(".row").nth(1)).to_be_focused()
    page.keyboard.press("1")
    arrives(page, "overview", "Overview")
    page.keyboard.press("3")
    arrives(page, "step/50", "Step 50")
    page.keyboard.press("?")
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    expect(page.locator("#query")).to_be_focused()
    page.keyboard.type("1t/")
    expect(page.locator("#query")).to_have_value("1t/")


def test_a_piece_leads_to_its_document_and_the_document_back_to_its_steps(view, data):
    run = tl.Run(data.plain, "concat", 16, 2, steps=120)
    step, span = next((step, batch.spans[0]) for step, batch in enumerate(run, 1) if batch.spans[0].start)
    page = view(run, f"step/{step}")
    read = page.locator(".piece").first.locator(".token").all_text_contents()
    page.locator(".source").first.click()
    expect(page.locator(".path")).to_have_text(f"{data.folder}/plain.jsonl:{span.document + 1}")
    assert page.locator(".tokens").text_content() == data.plain.text(span.document)
    assert page.locator(".marked").all_text_contents() == read
    seen = [(at, s.row) for at, batch in enumerate(run, 1) for s in batch.spans if s.document == span.document]
    expect(page.locator(".sighting")).to_have_text([re.compile(f"^Step {at}row {row}") for at, row in seen])
    page.locator(".sighting", has_text=f"Step {step}row 0").click()
    expect(page.locator(".row .marked")).to_have_text(read)


def test_a_click_on_a_spike_opens_its_step_and_the_odd_rows_come_first(view, data):
    run = tl.Run(data.odd, "pad", 64, 16, steps=400, order="sequential")
    page = view(run, "", spiky(400, 103, 303))
    expect(page.locator("circle.spike")).to_have_count(2)
    page.locator("circle.spike[data-step='103']").click()
    arrives(page, "step/103", "Step 103")
    expect(page.locator("#loss")).to_contain_text("Spike: loss")
    page.click("text=Rare tokens")
    expect(page.locator(".row").first).to_contain_text(re.compile("Rare tokens: .*Yggdrasil"))
    page.click("a:text('Repetition')")
    expect(page.locator(".row").first).to_contain_text(re.compile("Repetition: .*buy it now"))
    page.keyboard.press("n")
    arrives(page, "step/303?order=repetition", "Step 303")
    page.click("text=Unusual first")
    arrives(page, "step/303?order=unusual", "Step 303")
    assert sorted(page.locator(".row:has(.alarm) h2").all_text_contents()) == ["Row 8", "Row 9"]
    assert sorted(page.locator(".row h2").all_text_contents()[:2]) == ["Row 8", "Row 9"]


def test_the_plot_zooms_keeps_its_place_in_the_address_and_obeys_keys(view, data):
    page = view(tl.Run(data.plain, "concat", 32, 2, steps=100_000), "loss", spiky(100_000, 20_000, 90_001))
    spike = page.locator("circle.spike[data-step='90001']").bounding_box()
    page.mouse.move(spike["x"] - 40, 300)
    page.mouse.down()
    page.mouse.move(spike["x"] + 40, 300)
    page.mouse.up()
    expect(page).to_have_url(re.compile("from="))
    low, high = map(int, re.search(r"from=(\d+)&to=(\d+)", page.url).groups())
    assert 80_000 < low < 90_001 < high < 99_000
    page.check("text=Log scale")
    page.reload()
    expect(page.locator("circle.spike")).to_have_count(1)
    expect(page.get_by_label("Log scale")).to_be_checked()
    page.locator(".plot").hover()
    page.mouse.wheel(0, 5000)
    expect(page.locator("circle.spike")).to_have_count(2)
    page.mouse.move(0, 0)
    page.locator(".plot").focus()
    for key in ("ArrowRight", "+", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("circle.spike")).to_have_count(1)
    page.keyboard.press("Enter")
    arrives(page, "step/3", "Step 3")


def test_a_sparse_log_with_nan_that_outruns_its_run(view, data):
    losses = Losses("loss", np.array([10, 20, 30]), np.array([3, np.nan, 2]), [])
    page = view(tl.Run(data.plain, "concat", 32, 2, steps=25), "loss", losses)
    expect(page.locator(".note")).to_contain_text("The log goes on to step 30, and the run ends at 25")
    page.locator("circle.spike").click()
    expect(page.locator("#loss")).to_have_text("Spike: loss NaN · logged after steps 11–20")


def test_text_stays_text_and_every_script_reads_properly(view, data):
    page, shown = view(tl.Run(data.awkward, "pad", 64, 5, order="sequential"), "step/1"), dict(data.texts)
    shown["controls"] = "safeU+202Egnp.exeU+0000U+001B[31m\nnext line"
    assert page.locator(".tokens").all_text_contents() == [f"{text}<|endoftext|>" for text in shown.values()]
    lefts = page.locator(".tokens").nth(1).locator(".token").evaluate_all("all => all.map((t) => t.offsetLeft)")
    assert lefts[:5] == sorted(lefts[:5], reverse=True)
    page.locator(".token", has_text="🧵").hover()
    assert tooltip(page)["id"] == ", ".join(map(str, data.awkward.tokenizer.encode(["🧵"])[0]))
    for address, text in (("document/0", "<b>bold</b>"), ("overview", "<img src=x>"), ("search?q=<img", "<script>")):
        page.evaluate("address => { location.hash = `#/${address}` }", address)
        expect(page.locator(f"main > .{re.split('[/?]', address)[0]}")).to_contain_text(text)
        assert page.locator("main :is(script, img, b), #subject i").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_foreign_corpus_as_ids_as_text_and_as_an_index_alone(view, tmp_path, gpt2):
    prefix = write_pair(tmp_path / "pair", [3, 0, 4], tokens=[464, 3797, 50256, 15496, 995, 60000, 50256])
    page = view(tl.Run(prefix, "concat", 6, 1, order="sequential"), "step/1")
    expect(page.locator(".row .token")).to_have_text(["464", "3797", "50256", "15496", "995", "60000", "50256"])
    expect(page.locator(".note")).to_contain_text("--tokenizer")
    page.keyboard.press("/")
    page.fill("#query", "15496 995")
    page.keyboard.press("Enter")
    expect(page.locator(".hit")).to_contain_text(["pair.bin"])

    page = view(tl.Corpus(prefix, gpt2), "document/2")
    expect(page.locator(".tokens")).to_have_text("Hello world⟨60000⟩<|endoftext|>")
    assert page.locator("nav a").all_text_contents() == ["overview", "document", "search"]
    page.keyboard.press("ArrowLeft")
    arrives(page, "document/1", "Document 1")

    (tmp_path / "pair.bin").unlink()
    page = view(tl.Run(prefix, "concat", 6, 1, order="sequential"), "step/1")
    expect(page.locator(".piece")).to_contain_text(["document 0", "document 2"])
    page.locator(".source").last.click()
    expect(page.locator(".sighting")).to_have_count(1)
    page.keyboard.press("1")
    expect(page.locator(".tile strong")).to_have_text(["3", "7", "1", "100%"])


def test_a_huge_document_and_a_huge_batch_come_a_page_at_a_time(view, tmp_path, gpt2):
    size = 12_000_000
    corpus = tl.Corpus(write_pair(tmp_path / "huge", [size], tokens=np.arange(size, dtype=np.int32) % 50 + 1000), gpt2)
    page = view(corpus, "document/0")
    expect(page.locator(".token")).to_have_count(4096)
    page.keyboard.press("n")
    expect(page.locator(".pager")).to_contain_text("Tokens 4,096–8,191 of 12,000,000")
    page.locator("#page").press("End")
    expect(page.locator(".pager")).to_contain_text("–11,999,999 of")

    page = view(tl.Run(corpus, "concat", 2048, 1024), "step/2")
    shown = page.locator(".row").count()
    assert 0 < shown < 4
    page.locator("button.more").scroll_into_view_if_needed()
    expect(page.locator(".row h2").nth(shown)).to_have_text(f"Row {shown}")
    page.locator(".map svg").click(position={"x": 9, "y": 3 * 100 + 1})
    expect(page.locator(".row h2").first).to_have_text("Row 100")


def test_search_leads_to_documents_steps_next_tokens_and_downloads(view, data):
    run = tl.Run(data.plain, "pack", 64, 4)
    page = view(run, "search")
    page.keyboard.type(" loom\n")
    arrives(page, "search?q=+loom", "Search: loom")
    total = sum(data.plain.text(document).count(" loom") for document in range(60))
    expect(page.locator("h1")).to_have_text(f"{total} hits")
    with page.expect_download() as download:
        page.click("text=JSON Lines")
    hits = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    with page.expect_download() as download:
        page.click("text=CSV")
    with download.value.path().open(newline="", encoding="utf-8-sig") as file:
        assert [int(row["document"]) for row in csv.DictReader(file)] == [hit["document"] for hit in hits]
    assert len(hits) == total > 100
    page.locator("button.more").scroll_into_view_if_needed()
    expect(page.locator(".hit")).to_have_count(100)

    for link, title in ((".hit .badge", f"Step {hits[0]['steps'][0]}"), (".hit .source", "Document")):
        page.locator(link).first.click()
        expect(page).to_have_title(re.compile(title))
        assert "".join(page.locator(".marked").all_text_contents()) == " loom"
        page.go_back()
    expect(page.locator("#next tbody tr").first).to_be_visible()
    word, _, count = cells(page.locator("#next tbody tr"))[0]
    page.locator("#next a").first.click()
    expect(page.locator("#query")).to_have_value(" loom" + word.replace("␣", " "))
    expect(page.locator("h1")).to_have_text(f"{count} hits")


def test_a_phrase_keeps_its_line_break(view, data):
    page = view(data.awkward, "search")
    for key in ("m", "Shift+Enter", "n", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("1 hit")
    assert page.locator("mark").text_content() == page.input_value("#query") == "m\nn"


def test_a_wrong_address_says_what_is_wrong(view, data):
    page = view(tl.Run(data.plain, "concat", 32, 2, steps=9), "step/0")
    expect(page.get_by_role("alert")).to_have_text("There is no step 0: steps run from 1 to 9.")
    wrong = {"loss": "--loss FILE", "document/x": "whole number", "constructor": "no view", "search?q=a&ids=1": "ids"}
    for address, message in wrong.items():
        page.evaluate("address => { location.hash = `#/${address}` }", address)
        expect(page.get_by_role("alert")).to_contain_text(message)


def test_the_theme_follows_the_system_until_it_is_chosen(view, data, tab):
    tab.emulate_media(color_scheme="dark")
    body = view(data.plain, "overview").locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 16, 21)")
    tab.keyboard.press("t")
    tab.reload()
    expect(tab.locator(".tile").first).to_be_visible()
    expect(body).to_have_css("background-color", "rgb(245, 246, 248)")

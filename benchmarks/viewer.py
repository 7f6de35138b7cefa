"""The viewer in headless Chromium: a batch of 1,024 rows of 2,048 tokens, a 50 MB document, and a long loss curve."""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measure import GPT2, arguments, heading, row, texts_of
from playwright.sync_api import sync_playwright

import tokenloom as tl

ROWS, LENGTH, STEPS, DOCUMENT_MEGABYTES = 1024, 2048, 1_000_000, 50
UNWANTED = "gpu", "quic", "background-networking", "component-update", "sync"
QUIET = ["--no-first-run", *(f"--disable-{name}" for name in UNWANTED)]

# Resolves once the frame that holds the element has been drawn.
GO = """async ([address, selector]) => {
  let stall = 0;
  const note = (entries) => entries.forEach((entry) => (stall = Math.max(stall, entry.duration)));
  const watcher = new PerformanceObserver((list) => note(list.getEntries()));
  watcher.observe({ type: "longtask" });
  const [old, started] = [document.querySelector("main > div"), performance.now()];
  location.hash = address;
  while (old.isConnected || !document.querySelector(selector)) await new Promise(requestAnimationFrame);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const taken = performance.now() - started;
  note(watcher.takeRecords());
  return [taken, stall];
}"""


@contextlib.contextmanager
def viewing(browser: Any, *options: object) -> Iterator[Any]:
    """A fresh server and page, on the search form, which asks nothing of the data."""
    command = [sys.executable, "-m", "tokenloom", "view", *map(str, options), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.goto(json.loads(server.stdout.readline())["url"] + "/#/search")
                page.wait_for_selector("#query")
                yield page
        finally:
            server.terminate()


def measure(browser: Any, options: list[object], visits: dict[str, tuple[str, str]], repeats: int) -> None:
    rounds = []
    for _ in range(repeats):
        with viewing(browser, *options) as page:
            rounds.append({name: page.evaluate(GO, visit) for name, visit in visits.items()})
    for name in visits:
        taken, stall = (statistics.median(figures) for figures in zip(*(one[name] for one in rounds), strict=True))
        row(name, f"{taken / 1000:.2f} s", f"{stall:.0f} ms" if stall else "under 50 ms")


if __name__ == "__main__":
    options = arguments(__doc__, ["step", "document", "loss"])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        work, browser = (
            Path(folder),
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET),
        )
        corpus = tl.build(options.data / "prose.jsonl", tokenizer=GPT2, out=work / "prose")
        tl.Run(corpus, "concat", LENGTH, ROWS, steps=STEPS).save(work / "run.json")
        heading("View", "Until it is drawn", "Longest stall of the page")
        if "step" in options.only:
            visits = {
                "first rows of a step, on a server just started": ("#/step/500", ".row .token"),
                "first rows of the next step": ("#/step/501", ".row .token"),
                "the map of a whole batch": ("#/step/502", ".map path"),
                "unusual rows first": ("#/step/503?order=unusual", ".row .token"),
            }
            measure(browser, [work / "run.json"], visits, options.repeats)
        if "document" in options.only:
            text = "\n".join(texts_of(options.data, "prose", DOCUMENT_MEGABYTES))
            huge = tl.build(iter([text]), tokenizer=GPT2, out=work / "huge")
            visits = {
                f"a document of {len(text.encode()) / 1e6:.0f} MB": ("#/document/0", ".token"),
                "its middle": (f"#/document/0?from={huge.token_count // 2}", ".token"),
            }
            measure(browser, [huge.path], visits, options.repeats)
        if "loss" in options.only:
            steps = np.arange(1, STEPS + 1)
            losses = 2 + 9 / steps**0.3 + np.random.default_rng(0).normal(0, 0.03, STEPS) + (steps % 77_777 == 0)
            np.savetxt(work / "loss.csv", np.c_[steps, losses], "%d,%.4f", header="step,loss", comments="")
            visits = {f"a loss curve of {STEPS:,} steps": ("#/loss", "circle.spike")}
            measure(browser, [work / "run.json", "--loss", work / "loss.csv"], visits, options.repeats)

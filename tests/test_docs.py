"""The manual's commands and snippets run, each page from an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support import ROOT

from tokenloom.cli import app

PAGES = [
    page
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
    if re.search("```(sh|python)", page.read_text())
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in re.findall(r"(?s)```(sh|python)\n(.*?)```", page.read_text()):
        if language == "python":
            exec(code, names)
        else:
            result = subprocess.run(["bash", "-euc", code], capture_output=True, text=True)
            assert (result.returncode, result.stderr) == (0, "")


def test_commands_that_need_a_cluster_a_bucket_or_a_browser_have_real_flags():
    commands = typer.main.get_command(app).commands
    blocks = (
        code for page in ROOT.glob("docs/*.md") for code in re.findall(r"(?s)```text\n(.*?)```", page.read_text())
    )
    lines = [
        line for code in blocks for line in re.findall(r"(?<!import )tokenloom ([a-z]+) (.*)", code.replace("\\\n", ""))
    ]
    assert len(lines) > 5
    for name, words in lines:
        flags = {flag for parameter in commands[name].params for flag in parameter.opts + parameter.secondary_opts}
        assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", words)) <= flags

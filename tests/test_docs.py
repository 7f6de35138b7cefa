"""The manual's commands and snippets run, each page from an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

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

"""The compiled code itself: its cache, its portability and its bounds."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BERT, GPT2, ROOT, T5, awkward_texts, python, tokenizer_of

from tokenloom.kernels import loader, tables

WRAP = "import tokenloom as tl; print(tl.Ragged.from_lists([[1], [2, 3]]).wrap([], [0]).to_list())"
WRAPPED = "[[1, 0], [2, 3, 0]]\n"


def test_importing_loads_nothing_heavy():
    code = "import sys, tokenloom.cli; print({'numpy', 'numba', 'pyarrow', 'torch', 'rich'} & set(sys.modules))"
    assert python(code) == "set()\n"


def test_a_second_build_needs_no_compiler_and_no_extras(write, tmp_path):
    source = write("a.jsonl", '{"text": "hi"}\n')
    code = f"""
import sys, tempfile, tokenloom as tl
tl.build({str(source)!r}, {GPT2!r}, tempfile.mkdtemp(dir={str(tmp_path)!r})).source(0)
print({{'numba', 'torch', 'transformers', 'pandas', 'ray'}} & set(sys.modules))
"""
    python(code)
    assert python(code) == "set()\n"


def test_many_processes_start_cold_at_once_and_damage_is_mended(tmp_path):
    cold = {"TOKENLOOM_CACHE": str(tmp_path)}
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: python(WRAP, env=cold), range(6))) == {WRAPPED}
    [entry] = (tmp_path / "kernels").iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(sound[:200] + bytes(200) + sound[400:])
    assert python(WRAP, env=cold) == WRAPPED
    assert entry.read_bytes()[200:400] != bytes(200)


def test_nothing_needs_to_be_writable(tmp_path, write):
    install = shutil.copytree(ROOT / "src", tmp_path / "install", ignore=shutil.ignore_patterns("__pycache__"))
    before = sorted(install.rglob("*"))
    # No one, not even root, can make a folder under a file.
    cache = write("file", "") / "cache"
    environment = {"PYTHONPATH": str(install), "PYTHONDONTWRITEBYTECODE": "1", "TOKENLOOM_CACHE": str(cache)}
    assert python(f"{WRAP}; assert {str(install)!r} in tl.__file__", env=environment) == WRAPPED
    assert sorted(install.rglob("*")) == before


def test_bounds_checks_stop_a_stray_read():
    code = """
import numpy as np
from tokenloom.kernels.loader import Kernel
Kernel("spans.copy_spans")(np.arange(3), np.zeros(5, int), np.zeros(1, int), np.arange(3), np.zeros(5, int))
"""
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"})
    assert result.returncode == -6


def test_the_word_engine_compiles_for_arm():
    from llvmlite import binding as llvm

    from tokenloom.kernels import compiler

    words = []
    shape = loader._flatten(tokenizer_of(BERT)._choice[0].list_encoder().__module__[-1][-1], words)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = loader.target_machine("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this llvmlite has no Arm back end")
    code = compiler.compile_object("words.wordpiece.encode", shape, len(words), machine)
    assert (code[:4], code[18]) == (b"\x7fELF", 183)  # EM_AARCH64


@pytest.mark.parametrize(("name", "module"), [(GPT2, "bpe"), (BERT, "wordpiece"), (T5, "unigram")])
def test_the_per_word_logic_is_plain_python(name, module):
    """It runs uncompiled, on lists, so it holds nothing that only a CPU has."""

    def plain(value):
        if isinstance(value, tuple):
            return type(value)(*map(plain, value))
        return value.tolist() if isinstance(value, np.ndarray) else value

    encode_word = __import__(f"tokenloom.kernels.words.{module}", fromlist=["_"]).encode_word
    tokenizer = tokenizer_of(name)
    model, scratch = plain(tokenizer._choice[0].model), tables.Scratch(*([0] * 999 for _ in range(4)))
    for word in (
        "Hello",
        " antidisestablishmentarianism",
        " naïve",
        "中文",
        *filter(str.isalpha, awkward_texts(200, 0, 3)),
    ):
        ids = [0] * 999
        count = encode_word(model, scratch, word.encode(), 0, len(word.encode()), ids, 0)
        assert ids[:count] == tokenizer.encode([word])[0].tolist(), word

"""What an engine is, and how one is chosen."""

from collections.abc import Callable, Iterator
from typing import Protocol

from tokenloom import utf8
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.reference import Reference

# Between them, these reach each rule of the common normalizers and split patterns.
PROBES = [
    "Hello, world! It's 2024; they'll pay $1,234.50 (I'M told), don't you'VE think?",
    " leading,  double   and trailing spaces  ",
    "def f(x):\n\treturn x**2  # ok\r\n\r\n        a_b = [0x1F, 1e-9]\n/y  \n",
    "CamelCaseWords HTTPServer snake_case 12345678 3rd ½ Ⅳ ٣٤",
    "naïve café e\u0301 Ångström İstanbul ΣΊΣΥΦΟΣ straße ﬁn ＡＢＣ",
    "日本語のテキスト、中文。한국어 Русский العربية हिन्दी ไทย",
    "a\u00a0b\u3000c\u2028d\u200be\x00f\x0bg\x85h\ufeff \u2581x",
    "🙂👍🏽 👨\u200d👩\u200d👧 ©®™…—“quoted”",
    "",
    "\n",
    "a",
]


class Engine(Protocol):
    name: str

    def encode(self, texts: Ragged) -> tuple[Ragged, Array]:
        """The ids of each text, and a mask of the texts whose ids only the reference can give."""


class Unsuitable(Exception):
    """An engine cannot prove that it gives this tokenizer's ids. The message says why."""


def _fast_engines() -> Iterator[tuple[str, Callable[[Reference], Engine]]]:
    from tokenloom.tokenizer.words.engine import WordEngine

    yield WordEngine.name, WordEngine
    from tokenloom.tokenizer.giga import GigaEngine

    yield GigaEngine.name, GigaEngine


ENGINES = ("auto", "words", "gigatoken", Reference.name)


def choose_engine(reference: Reference, wanted: str) -> tuple[Engine, list[str]]:
    """The fastest engine that passes the probes, and why faster ones were passed over."""
    reasons: list[str] = []
    for name, make in _fast_engines():
        if wanted not in ("auto", name):
            continue
        try:
            engine = make(reference)
            if not reference.definition.hashes:
                _probe(engine, reference)
            return engine, reasons
        except Unsuitable as reason:
            reasons.append(f"{name}: {reason}")
    if wanted not in ("auto", Reference.name) or reference.definition.hashes:
        cause = "; ".join(reasons) or "a hash file needs the word engine"
        raise TokenloomError(f"That engine cannot run {reference.definition.name} ({cause}). Leave the choice on auto.")
    return reference, reasons


def probes_of(reference: Reference) -> list[str]:
    added = [token.content for token in reference.active_tokens.values()]
    return [*PROBES, *(f"a{token}b {token} c{token}{token}" for token in added[:8] + added[-8:])]


def _probe(engine: Engine, reference: Reference) -> None:
    probes = probes_of(reference)
    texts = utf8.from_strings(probes)
    ids, doubtful = engine.encode(texts)
    expected = reference.encode(texts)[0].to_list()
    for probe, row, right, doubt in zip(probes, ids.to_list(), expected, doubtful, strict=True):
        if row != right and not doubt:
            raise Unsuitable(f"its ids differ from the reference's on {probe!r}")

"""What is searched: a corpus, or the corpora of a run."""

from typing import Any, TypeAlias

from tokenloom.corpus.corpus import Corpus
from tokenloom.errors import TokenloomError
from tokenloom.kernels.tables import Store
from tokenloom.run.patches import reading_corpus
from tokenloom.run.run import Run
from tokenloom.storage import Address, locate
from tokenloom.tokenizer.tokenizer import Tokenizer

Searchable: TypeAlias = "Corpus | Run | Address"


def open_source(source: Searchable, tokenizer: Any = None) -> Corpus | Run:
    """A run for a run file, and otherwise a corpus."""
    if isinstance(source, Run):
        return source
    if isinstance(source, Corpus):
        return Corpus.of(source, tokenizer)
    path = locate(source)
    is_run = path.suffix not in (".bin", ".idx") and (path.is_file() or path.suffix == ".json")
    return Run.load(source, tokenizer) if is_run else Corpus(source, tokenizer)


def corpora_of(source: Corpus | Run) -> list[Corpus]:
    return source.corpora if isinstance(source, Run) else [source]


def tokenizer_of(source: Corpus | Run) -> Tokenizer:
    return reading_corpus(corpora_of(source)).tokenizer


def store_of(corpus: Corpus, shard: int, number: int) -> Store:
    """One shard as the kernels take it. `number` is the corpus's in a blend."""
    store = corpus.store(shard, number)
    if len(store.lengths) and store.pointers[0]:
        raise TokenloomError(f"The index of {corpus.prefixes[shard]} is damaged. Run `tokenloom verify` on it.")
    return store

"""The overview: what `info` and `plan` report."""

from typing import Any

import numpy as np

from tokenloom.corpus.corpus import Corpus
from tokenloom.corpus.summary import summarize
from tokenloom.run.run import Run
from tokenloom.viewer.outliers import sample_of
from tokenloom.viewer.subject import Subject

_LISTED_SOURCES = 10


def describe_overview(subject: Subject) -> dict[str, Any]:
    run = subject.source if isinstance(subject.source, Run) else None
    return {"corpora": list(map(_summary, subject.corpora)), "run": run and _plan(run)}


def _summary(corpus: Corpus) -> dict[str, Any]:
    summary = summarize(corpus)
    sources = sorted(summary.get("sources", []), key=lambda source: -source["tokens"])
    if len(rest := sources[_LISTED_SOURCES:]) > 1:
        totals = {name: sum(source[name] for source in rest) for name in ("documents", "tokens")}
        sources[_LISTED_SOURCES:] = [{"path": f"{len(rest):,} more", **totals}]
    return summary | {"sources": sources}


def _plan(run: Run) -> dict[str, Any]:
    """Where the plan does not know how full the rows are, as in a replay, a sample of them says."""
    report = run.report()
    if all("fill" in member for member in report["corpora"]):
        fill = sum(member["fill"] * member["samples"] for member in report["corpora"]) / run.samples
        return report | {"fill": fill, "fill_is_sampled": False}
    real = np.concatenate([batch.segment_ids > 0 for batch in sample_of(run)])
    return report | {"fill": float(real[real[:, 0]].mean()), "fill_is_sampled": True}

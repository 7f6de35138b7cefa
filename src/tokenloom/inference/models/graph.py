"""ONNX Runtime, which on a CPU is faster than torch, and starts without it."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenloom.errors import import_extra
from tokenloom.ragged import Array

if TYPE_CHECKING:
    from tokenloom.inference.models.network import Network

# A graph is one protobuf message, which ends at 2 GiB.
_MOST_PARAMETERS = 450_000_000
_LONGEST_PROBE = 300


class Graph:
    """A session's threads are fixed, so there is one for each number of them that is asked for."""

    def __init__(self, graph: bytes) -> None:
        self._graph, self._sessions, self._lock = graph, dict[int, Any](), threading.Lock()

    def _open(self, threads: int) -> Any:
        runtime = import_extra("onnxruntime", "inference")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return runtime.InferenceSession(self._graph, options, providers=["CPUExecutionProvider"])

    def run(self, input_ids: Any, attention_mask: Any, threads: int = 1) -> Array:
        with self._lock:
            session = self._sessions.get(threads) or self._sessions.setdefault(threads, self._open(threads))
        inputs = {"input_ids": input_ids.astype(np.int64), "attention_mask": attention_mask.astype(np.int64)}
        return np.asarray(session.run(None, inputs)[0])


def export(network: "Network") -> bytes:
    """A graph that gives the network's results on shapes that it was not traced on, or else nothing."""
    from tokenloom.inference.models.network import agree

    import_extra("onnx", "inference")
    if sum(parameter.numel() for parameter in network.parameters()) > _MOST_PARAMETERS:
        return b""
    batches = [network.probe(2), network.probe(3, 7, 7), network.probe(min(network.card.length, _LONGEST_PROBE))]
    try:
        graph = Graph(exported := network.to_onnx())
        return exported if all(agree(graph.run(*batch), network.run(*batch), 1e-4) for batch in batches) else b""
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception:  # an operator that the exporter or the runtime lacks; neither has one class for that
        return b""

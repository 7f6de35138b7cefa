"""Transformers classifiers and sentence embeddings. Only `network` and `pooling` import torch."""

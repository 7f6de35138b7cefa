"""The SageMaker SDK's batch transform, run on this machine with no AWS account or container."""

from tokenloom.interop.sagemaker.model import PyTorchModel, Transformer

__all__ = ["PyTorchModel", "Transformer"]

"""Cerebras ModelZoo's token generators for language modelling."""

from tokenloom.interop.cerebras.generator import LMDataTokenGenerator
from tokenloom.interop.cerebras.vsl import VSLLMDataTokenGenerator

__all__ = ["LMDataTokenGenerator", "VSLLMDataTokenGenerator"]

"""Files and frames to checked columns."""

from policybounds.data.loading import load
from policybounds.data.sample import Column, Need, Sample

__all__ = ["Column", "Need", "Sample", "load"]

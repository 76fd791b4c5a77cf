"""Importing this package fills recipe.BOOK."""

from . import arithmetic, arrays, exemptions, layers, numerics, pictures, sparse, state, text

__all__ = ["arithmetic", "arrays", "exemptions", "layers", "numerics", "pictures", "sparse", "state", "text"]

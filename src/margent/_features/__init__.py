"""From what the user has (matrices, dicts, tokens) to packed feature values."""

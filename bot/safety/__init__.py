"""The safety net: idle cards run the whole suite on each target branch, and trace new failures to their merges."""

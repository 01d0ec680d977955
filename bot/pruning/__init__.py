"""Removing what nothing uses any more, so that disk and memory level off."""

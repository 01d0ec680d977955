"""Backports and reverts: a merged change, applied to a branch and offered there as a PR of its own."""

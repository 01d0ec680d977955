"""The merge queue, the merge itself, and what follows a merge that went wrong."""

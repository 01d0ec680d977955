"""One pass over a PR: observe, gather a snapshot, decide, and publish."""

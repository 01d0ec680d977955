"""Git, the truth for content."""

"""Who may vote on which path: every dialect of ownership file, read into one model."""

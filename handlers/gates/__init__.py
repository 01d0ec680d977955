"""The gates. Each is a function from a snapshot to checks that explain themselves."""

"""Votes: what each was cast on, what they add up to, and whom to ask for more."""

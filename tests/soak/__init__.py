"""The seeded soak: people and faults against real processes, then an oracle. See docs/soak.md."""

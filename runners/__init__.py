"""Getting tests run: selection, scheduling, the wire protocol and the agent."""

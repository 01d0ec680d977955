"""One interface, and a client for each kind of forge."""

"""The runner: everything in this package that touches devices, processes, files or the network."""

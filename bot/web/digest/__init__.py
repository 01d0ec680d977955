"""From a pass's snapshot and verdict to the dossier that the pages show. Pure: no I/O, no clock."""

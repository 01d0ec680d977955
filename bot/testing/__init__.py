"""From "this candidate should be tested" to its report."""

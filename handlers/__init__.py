"""What comments and rules mean. Pure: no I/O and no clock."""

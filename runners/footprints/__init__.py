"""What each test file used when it ran, and which of them a change can therefore reach. All of it is pure."""

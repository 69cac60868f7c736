"""What makes a command and a report of a `build` function."""

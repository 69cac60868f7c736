"""What a group has done so far: its timeline, its trace and its tracking error."""

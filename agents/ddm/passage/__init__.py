"""First passage through a boundary: its law, and exact draws from it."""

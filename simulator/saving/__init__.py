"""Writing into a user's folder, and reading back what was saved."""

"""Takes a group's agents through their wake-ups."""

"""Reading users' tables and series."""

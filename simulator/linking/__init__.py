"""How links are read: each column that others read is kept on a board."""

"""What makes a command and a report of a `build` function.

The other packages are imported where they are used, so that `beliefsim --help` loads no NumPy.
"""

"""The figures of the reports, and those of the papers."""

"""The ways in which a group of learners holds its beliefs."""

"""What is believed and chosen."""

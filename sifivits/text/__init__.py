"""Text to symbols, and symbols to the ids that the model reads."""

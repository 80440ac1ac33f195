"""Files of raw text, with or without spans."""

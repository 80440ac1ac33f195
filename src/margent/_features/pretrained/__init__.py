"""Features from a pretrained encoder."""

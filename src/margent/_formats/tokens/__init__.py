"""The formats of files of tokens."""

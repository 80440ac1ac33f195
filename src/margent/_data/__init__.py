"""Packed examples, label sets and validation."""

"""Compilation policy, vector arithmetic, threads and memory."""

"""Minimisers of the objective. None of them knows which structure it has."""

"""Balanced labels with a large margin: by a convex relaxation, or by relabelling."""

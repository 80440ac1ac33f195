"""The solvers. The general ones work on any structure, and the rest are fast paths for chains."""

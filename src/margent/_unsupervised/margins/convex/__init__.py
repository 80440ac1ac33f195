"""The convex relaxation of the margin methods: its solvers, and the proofs of its bounds."""

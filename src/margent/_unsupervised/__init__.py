"""Finding states without labels: convex relaxations, relabelling and likelihood-ratio EM."""

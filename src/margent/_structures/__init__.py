"""Output spaces: potentials in, value and marginals or best labelling out."""

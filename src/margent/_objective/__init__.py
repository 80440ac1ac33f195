"""The training objective: linear map, costs and clamps."""

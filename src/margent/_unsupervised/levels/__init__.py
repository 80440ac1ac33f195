"""States that single positions show, by their level, spread or attributes."""

"""What the commands do with each kind of data. Only training imports scikit-learn."""

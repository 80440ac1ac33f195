"""What the commands do with each kind of data. Importing these does not import scikit-learn."""

"""Reading users' files. `detect` decides what a file is, and gives its reader."""

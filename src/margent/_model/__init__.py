"""Trained models: weights, prediction and the file format. Nothing here imports scikit-learn."""

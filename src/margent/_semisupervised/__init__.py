"""The unlabelled data of a supervised tagger."""

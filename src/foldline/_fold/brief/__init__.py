"""The text that stands for the folded rounds."""

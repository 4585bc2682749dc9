"""What is known about each model, and how its window is found."""

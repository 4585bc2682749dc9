"""What Foldline would have done to a recorded conversation."""

"""Images in a view: copies that fit, captions, and images brought back by `recall`."""

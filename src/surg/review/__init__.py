"""The local page on which an educator watches, rates and gives feedback."""

"""New videos' scores and timelines. Every head takes one path: choose, extract, apply."""

"""Results as people read them: tables, sentences, charts, and one HTML file that needs no other."""

"""Each trainee's attempts, their standing, and what to rate next, as plain records."""

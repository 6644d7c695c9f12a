"""From cached features to saved runs: heads, losses and trainers."""

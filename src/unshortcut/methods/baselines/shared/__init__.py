"""What several baselines share: stacked networks, their training, and their tuning."""

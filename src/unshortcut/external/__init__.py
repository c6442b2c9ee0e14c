"""Models that were made elsewhere: opening them, asking them, and replacing their last layer."""

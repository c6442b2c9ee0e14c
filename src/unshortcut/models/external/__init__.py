"""Models that were made elsewhere: opening them, running them, and replacing their last layer."""

"""What streamer is measured against, each with its best settings."""

"""Where results go. One file for each type."""

"""Where data comes from. One file or folder for each type."""

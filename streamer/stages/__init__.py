"""What a flow does to its packets. One file for each type."""

"""What it costs to be a client."""

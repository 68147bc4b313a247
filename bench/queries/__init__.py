"""Query speed, memory and traffic, beside other engines."""

"""One question a file. Each is pure, names no family, and gives a status beside each value."""

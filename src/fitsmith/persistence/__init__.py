"""What is stored: the archive, each format's schema, and migrations from older versions."""

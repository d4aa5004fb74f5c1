"""Image files and cells: finding them, and decoding them to pixels."""

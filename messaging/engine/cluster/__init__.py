"""What all nodes agree on: the directory, the catalog, and the notices between them."""

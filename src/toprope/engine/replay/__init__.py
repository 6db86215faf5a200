"""Check once, replay fast: a clean launch is recorded, and later ones with the same key run the record."""

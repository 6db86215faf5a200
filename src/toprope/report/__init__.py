"""What a run shows and writes: findings, timelines, tables and drawings."""

"""The simulated device: it validates, checks, executes and logs each instruction, and replays clean launches."""

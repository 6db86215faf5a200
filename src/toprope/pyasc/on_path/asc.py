"""What `import asc` finds in a process that multiprocessing spawns, which inherits `sys.path` but no import hook."""

import sys

from toprope import asc, pyasc

pyasc.install()
sys.modules[__name__] = asc

"""The modules of pyasc that programs import by their full names."""

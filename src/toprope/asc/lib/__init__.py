"""The host side of pyasc."""

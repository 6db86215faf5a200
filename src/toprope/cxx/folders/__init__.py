"""Operator folders, as CANN's repositories and project templates lay them out."""

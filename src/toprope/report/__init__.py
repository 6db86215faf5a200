"""Turns findings, launches and plans into files and pictures."""

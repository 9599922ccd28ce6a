"""Authenticated channels between the parties, with counts of bytes and rounds."""

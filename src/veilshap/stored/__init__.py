"""Secret models at rest: one authenticated share a party, which any engine can load."""

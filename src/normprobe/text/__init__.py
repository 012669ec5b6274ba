"""How a name is read, and the edits and probes that are made from it."""

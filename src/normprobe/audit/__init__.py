"""A user's model under the probes, and the page about it."""

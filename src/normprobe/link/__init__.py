"""The dictionary, its searches, the encoder, and the linker with its training and saved folder."""

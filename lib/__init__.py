"""normprobe: probes for biomedical concept normalizers. docs/api.md names the public surface."""

__version__ = "0.1.0"

"""The Modular Co-Attention Network."""

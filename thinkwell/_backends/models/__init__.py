"""Model APIs, and a model in this process. To add a vendor, begin in `connectors.py`."""

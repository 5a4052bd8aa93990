"""The ops in plain PyTorch, for the devices and dtypes that have no kernel."""

"""Thin layers that put Sortilege behind other libraries' interfaces. Import each by its name."""

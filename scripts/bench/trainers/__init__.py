"""The trainers that peers.py races, each run as `python -m trainers.NAME SETTINGS_JSON` in its own folder."""

"""The loop that segments one slice: retrieve, generate or edit, critique, decide. No files and no models."""

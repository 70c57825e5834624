"""The HTTP side. Handlers are plain functions, which run in threads, so that none holds up another."""

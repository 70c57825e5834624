"""Many scans at once: import, segment and measure a whole study."""

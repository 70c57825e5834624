"""The local engine everywhere, and Gemini on key and doubtful slices."""

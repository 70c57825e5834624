"""The tools that a hosted Gemini model serves: painter, outliner, critic and controller."""

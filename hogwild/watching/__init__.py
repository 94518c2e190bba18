"""See what an agent does: replays, pictures, videos, and the worker that follows a run."""

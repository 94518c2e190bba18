"""See what an agent does: replays, pictures and videos."""

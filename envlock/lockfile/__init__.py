"""`env.lock.toml` as text: reading, editing and writing it."""

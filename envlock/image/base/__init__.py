"""Base images: their config and contents."""

"""The rules for GPU packages other than torch."""

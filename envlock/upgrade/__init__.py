"""What differs between two locks, and safe ways from one to the other."""

"""Reading the names that people give to GPUs, images and torch builds."""

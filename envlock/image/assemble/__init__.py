"""Writing an image's layers without the engine's builder, so that one lock gives one digest."""

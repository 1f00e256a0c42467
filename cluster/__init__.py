"""The world that the model observes and acts on."""

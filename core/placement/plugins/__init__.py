"""Rules that come from other packages. The core is handed their classes, and finds none itself."""

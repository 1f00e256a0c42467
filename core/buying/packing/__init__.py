"""The bin packer that chooses which nodes to buy. It uses whole numbers only, so it repeats on any platform."""

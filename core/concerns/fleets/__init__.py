"""Game-room fleets: rooms, rollouts and allocation."""

"""The sidecar that speaks Agones' SDK to a game server. One runs in every room, so it imports little."""

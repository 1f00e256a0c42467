"""From Agones' and Maestro's manifests to Fleets."""

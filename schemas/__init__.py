"""Events, commands, policy and table rows: what goes over the wire and what is stored."""

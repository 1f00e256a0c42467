"""Has volumes bound and provisioned for the pods that have their nodes."""

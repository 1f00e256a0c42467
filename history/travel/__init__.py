"""One cluster's model at any time, for the web page."""

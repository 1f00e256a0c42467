"""What each concern receives, sends, stores and obeys, a file for each."""

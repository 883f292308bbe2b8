"""What `requests` and `show` print, and writing to a terminal."""

"""One module for each kind of entry: how it begins, what time it states, and its facts. No I/O."""

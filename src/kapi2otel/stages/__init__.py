"""What the user asked to be done to the records. Each stage changes a batch in place."""

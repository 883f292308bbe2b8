"""What the user asked to be done to the records. Each filter changes a batch in place."""

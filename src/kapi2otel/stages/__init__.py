"""What the user asked to be done to the records. Each stage takes records and gives records."""

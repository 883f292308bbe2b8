"""What must be known of the inputs before they are read: year, zone, writer and copies."""

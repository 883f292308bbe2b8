"""Records in; one typed report out, and its terminal, JSON and HTML forms."""

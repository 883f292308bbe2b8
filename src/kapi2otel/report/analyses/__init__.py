"""The parts of the report. Each is a function from the store to a section, and knows no other."""

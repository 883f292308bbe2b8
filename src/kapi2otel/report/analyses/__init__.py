"""The parts of the report. Each takes records and gives a section, and knows no other."""

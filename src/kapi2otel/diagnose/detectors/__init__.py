"""One module for each kind of episode. docs/diagnosis.md gives each rule in a line."""

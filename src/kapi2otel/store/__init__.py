"""A temporary database of every request and every line of trouble. Only `database` loads DuckDB."""

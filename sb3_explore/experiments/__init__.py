"""Studies, their runner and statistics, and the reproductions. Needs the ``experiments`` extra."""

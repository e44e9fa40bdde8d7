"""The passes over the rows, cell by cell: runs → summary and press → rows."""

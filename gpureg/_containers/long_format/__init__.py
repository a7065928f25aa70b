"""Long tables, which hold one row for each series and date."""

"""Print results, and write them to tables and figures."""

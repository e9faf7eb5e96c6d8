"""`--measure`: find where a number changed, from runs that are made side by side."""

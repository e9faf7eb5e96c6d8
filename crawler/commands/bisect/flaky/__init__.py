"""`--flaky`: find where a failure began that shows only in some runs."""

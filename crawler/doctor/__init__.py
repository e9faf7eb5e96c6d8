"""Check an environment against its torch, for `doctor` and after an install."""

"""PyTorch's commits and files, fetched as they are needed into a small clone in our cache."""

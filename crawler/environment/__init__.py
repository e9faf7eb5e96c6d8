"""This machine: installed packages, NVIDIA libraries, private environments and git clones."""

"""The built-in checks, one file each. They import only what users can, and the lists of words."""

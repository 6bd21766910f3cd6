"""Data sets: arrays, folders, npz files and the cache."""

"""The only code that touches pixels.

A back end is a module with adopt, empty, pieces, render, apply_filter, mix and as_tensor, which `runner` calls.
"""

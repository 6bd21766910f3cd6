"""The parts of detection_recipes.py."""

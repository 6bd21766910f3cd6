"""From steps to a plan: compile once, then draw and enforce the guard. Nothing here touches a pixel."""

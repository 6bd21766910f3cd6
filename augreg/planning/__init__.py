"""From steps to a plan: sample, guard and fold. Nothing here touches a pixel."""

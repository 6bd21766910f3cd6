"""`augreg study`: design the arms, run them, summarize the runs, and report."""

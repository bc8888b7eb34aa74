"""Arrays in, arrays out: the recursions, and the scheduling that keeps every core busy."""

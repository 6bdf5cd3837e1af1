# A lattice around the median distance, widened where needed, then refined.
strategy: guided

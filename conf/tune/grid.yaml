# Every cell of tune.C by tune.gamma.
strategy: grid

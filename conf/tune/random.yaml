# Independent draws on a log scale.
strategy: random

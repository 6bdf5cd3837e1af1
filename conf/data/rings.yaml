name: rings

# Threads of this process.
backend: threads

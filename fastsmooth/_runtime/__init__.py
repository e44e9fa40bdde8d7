"""What the code runs on: the compiler and its cache, the machine, threads, SIMD and sorting."""

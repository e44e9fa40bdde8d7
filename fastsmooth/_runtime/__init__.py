"""What the code runs on: compiling, threads, SIMD and sorting."""

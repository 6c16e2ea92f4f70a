//! This package holds only tests, examples and benchmarks; evalkit itself is in `evalkit/`.

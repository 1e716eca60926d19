//! Whole-product tests, campaigns and benchmarks.

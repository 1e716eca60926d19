//! Proves the rules of a ccgen target with Z3.

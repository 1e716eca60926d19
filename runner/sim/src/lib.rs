//! A simulator driven by a processor description.

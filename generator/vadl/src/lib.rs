//! Reads a VADL processor description into a checked model.

//! Writes derived rules as ISLE and as a crate, and interprets that ISLE.

//! Looking into a program: its source [`lines`], a [`profile`] of its run, and a server for [`gdb`].

pub mod gdb;
pub mod lines;
pub mod profile;

//! The settings on which the host and the device must agree.

/// For a device without virtual memory or signals.
pub fn bare_metal() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.signals_based_traps(false).memory_init_cow(false);
    config.memory_reservation(0).memory_guard_size(0).memory_reservation_for_growth(0);
    config
}

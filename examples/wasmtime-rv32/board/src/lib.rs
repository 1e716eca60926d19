//! All that Wasmtime needs of a board, for QEMU's `virt`: a start, a heap, two thread-local pointers
//! and a way to publish code. It calls the firmware's `firmware_main`.

#![no_std]

extern crate alloc;

#[path = "../../settings.rs"]
mod settings;

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use linked_list_allocator::LockedHeap;
use wasmtime::{Config, CustomCodeMemory, Result};

const UART: *mut u8 = 0x1000_0000 as _;
const POWER: *mut u32 = 0x10_0000 as _;

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

core::arch::global_asm!(
    ".section .reset, \"ax\"
    .globl reset
    reset:
        la sp, stack_top
        la t0, 5f
        csrw mtvec, t0
        la a0, data_start
        la a1, data_load
        la a2, data_end
        la a3, bss_end
    1:  bgeu a0, a2, 2f
        lw t0, (a1)
        sw t0, (a0)
        addi a0, a0, 4
        addi a1, a1, 4
        j 1b
    2:  bgeu a0, a3, 3f
        sw zero, (a0)
        addi a0, a0, 4
        j 2b
    3:  la a1, heap_end
        tail {start}
        .balign 4
    5:  la sp, stack_top
        csrr a0, mcause
        csrr a1, mepc
        tail {fault}",
    start = sym start,
    fault = sym fault,
);

extern "C" fn start(heap: *mut u8, end: usize) -> ! {
    unsafe extern "Rust" {
        safe fn firmware_main() -> Result<()>;
    }
    // SAFETY: the linker script leaves this memory to the heap.
    unsafe { HEAP.lock().init(heap, end - heap.addr()) };
    firmware_main().unwrap();
    power_off(0)
}

extern "C" fn fault(cause: usize, address: usize) -> ! {
    panic!("exception {cause} at {address:#x}")
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let _ = writeln!(Serial, "{info}");
    power_off(1)
}

fn power_off(status: u32) -> ! {
    loop {
        // SAFETY: this is the board's test device.
        unsafe { POWER.write_volatile(if status == 0 { 0x5555 } else { status << 16 | 0x3333 }) };
    }
}

/// The serial port.
pub struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: this is the port's data register, which QEMU never finds busy.
        text.bytes().for_each(|byte| unsafe { UART.write_volatile(byte) });
        Ok(())
    }
}

/// The bytes of the heap that are in use.
pub fn heap_in_use() -> usize {
    HEAP.lock().used()
}

/// With one thread, a static will do.
static THREAD_LOCALS: [AtomicPtr<u8>; 2] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 2];

#[unsafe(no_mangle)]
extern "C" fn wasmtime_tls_get(slot: usize) -> *mut u8 {
    THREAD_LOCALS[slot].load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_tls_set(slot: usize, value: *mut u8) {
    THREAD_LOCALS[slot].store(value, Relaxed);
}

/// Code runs where it lies, and was there before the processor started.
struct InPlace;

impl CustomCodeMemory for InPlace {
    fn required_alignment(&self) -> usize {
        1
    }

    fn publish_executable(&self, _: *const u8, _: usize) -> Result<()> {
        Ok(())
    }

    fn unpublish_executable(&self, _: *const u8, _: usize) -> Result<()> {
        Ok(())
    }
}

/// The settings for an engine on this board.
pub fn config() -> Config {
    let mut config = settings::bare_metal();
    config.with_custom_code_memory(Some(alloc::sync::Arc::new(InPlace)));
    config
}

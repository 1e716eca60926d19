;; A library for a machine with 16-bit addresses. `small.c` calls it.
(module
  (import "env" "scale" (func $scale (param i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 16) "\01\02\03")
  (global $calls (mut i32) (i32.const 0xfffe))
  (func (export "sum") (param $at i32) (param $count i32) (result i32 i64) (local $sum i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (loop
      (local.set $sum (i32.add (local.get $sum) (i32.load8_u (local.get $at))))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if 0 (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (call $scale (local.get $sum))
    (i64.extend_i32_u (global.get $calls)))
  (func (export "spin") (loop (br 0)))
  (func $deep (export "deep") (param i32) (result i32)
    (i32.xor (call $deep (i32.add (local.get 0) (i32.const 1))) (local.get 0))))

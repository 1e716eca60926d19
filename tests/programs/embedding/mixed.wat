;; Uses data, a table, a jump table, a loop and soft floats, and exits with 42.
(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory 1 1)
  (data (i32.const 16) "\00\01\02\03\04\05some text\00")
  (table funcref (elem $half $"a0" $"two words\n"))
  (func $half (param i32) (result i32)
    (i32.trunc_sat_f32_s (f32.mul (f32.convert_i32_s (local.get 0)) (f32.const 0.5))))
  (func $"a0" (param i32) (result i32) (i32.add (local.get 0) (i32.const 100000)))
  (func $"two words\n" (param i32) (result i32) (i32.rem_u (local.get 0) (i32.const 13)))
  (func (export "_start") (local $at i32) (local $value i32)
    (loop $next
      (block $done
        (block $third (block $second (block $first
          (br_table $first $second $third $second $first $third $done
            (i32.load8_u offset=16 (local.get $at))))
          (local.set $value (call_indirect (param i32) (result i32) (local.get $value) (i32.const 1)))
          (br $done))
          (local.set $value (call_indirect (param i32) (result i32) (local.get $value) (i32.const 0)))
          (br $done))
        (local.set $value (call $"two words\n" (local.get $value))))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $at) (i32.const 7))))
    ;; 100000, 50000, 2, 1, 100001, 5
    (call $exit (i32.add (local.get $value) (i32.const 37)))))

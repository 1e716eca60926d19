;; Prints its first argument, then a digit from each kind of call and data, and exits with 42.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1 1)
  (data (i32.const 16) "0123456789\n")
  (global $seven (mut i32) (i32.const 6))
  (type $unary (func (param i32) (result i32)))
  (table funcref (elem $fibonacci $cases $wide $real))

  (func $print (param $address i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $address))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func $fibonacci (type $unary)
    (if (result i32) (i32.lt_u (local.get 0) (i32.const 2))
      (then (local.get 0))
      (else (i32.add (call $fibonacci (i32.sub (local.get 0) (i32.const 1)))
                     (call $fibonacci (i32.sub (local.get 0) (i32.const 2)))))))

  (func $cases (type $unary)
    (block $e (block $d (block $c (block $b (block $a
      (br_table $a $b $c $d $a $b $c $d $e (local.get 0)))
      (return (i32.const 1))) (return (i32.const 2))) (return (i32.const 4))) (return (i32.const 6)))
    (i32.const 8))

  (func $wide (type $unary)
    (i32.wrap_i64 (i64.div_u (i64.const 0x1f00000000) (i64.shl (i64.extend_i32_u (local.get 0)) (i64.const 32)))))

  (func $real (type $unary)
    (i32.trunc_f32_s (f32.add (f32.convert_i32_s (local.get 0)) (f32.const 2.5))))

  (func (export "_start") (local $n i32)
    (drop (call $args (i32.const 64) (i32.const 128)))
    (call $print (i32.load (i32.const 68)) (i32.const 5))
    (drop (call $clock (i32.const 0) (i64.const 1) (i32.const 32)))
    (drop (call $random (i32.const 40) (i32.const 4)))
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (global.set $seven (i32.add (global.get $seven) (i32.const 1)))
    (loop $next
      (call $print
        (i32.add (i32.const 16)
          (i32.rem_u (call_indirect (type $unary) (global.get $seven) (local.get $n)) (i32.const 10)))
        (i32.const 1))
      (br_if $next (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 4))))
    (call $print (i32.const 26) (i32.const 1))
    (call $exit (i32.const 42))))

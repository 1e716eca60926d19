;; Stirs a table of words, and exits with a digest of it. It knows nothing of Zba or Zbb.
(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (func (export "_start") (local $i i32) (local $at i32) (local $state i32) (local $word i32)
    (loop $next
      (local.set $at (i32.add (local.get $i)
        (i32.shl (i32.and (local.get $state) (i32.const 255)) (i32.const 2))))
      (local.set $word (i32.load (local.get $at)))
      (local.set $state (i32.add
        (i32.xor (i32.rotl (local.get $state) (i32.const 13)) (local.get $i))
        (i32.add
          (i32.popcnt (local.get $word))
          (i32.and (local.get $word) (i32.xor (local.get $state) (i32.const -1))))))
      (i32.store (local.get $at) (local.get $state))
      (br_if $next (i32.ne
        (local.tee $i (i32.add (local.get $i) (i32.const 4))) (i32.const 4000))))
    (call $exit (i32.and (local.get $state) (i32.const 63)))))

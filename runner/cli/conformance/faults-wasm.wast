;; Shift counts and indices keep their meaning when they are folded into an address.
(module
  (memory 1)
  (data (i32.const 0) "\00\01\02\03\04\05\06\07\08\09\0a\0b\0c\0d\0e\0f\10\11\12\13\14\15\16\17")
  (func (export "count past the width") (param i32 i32) (result i32)
    (i32.load (i32.add (local.get 0) (i32.shl (local.get 1) (i32.const 34)))))
  (func (export "count of the width") (param i32 i32) (result i32)
    (i32.load8_u (i32.add (local.get 0) (i32.shl (local.get 1) (i32.const 32)))))
  (func (export "negative count") (param i32) (result i64)
    (i64.load (i32.shl (local.get 0) (i32.const -29))))
  (func (export "wide index") (param i64) (result i32)
    (i32.load16_u (i32.wrap_i64 (i64.shl (local.get 0) (i64.const 65))))))

(assert_return (invoke "count past the width" (i32.const 4) (i32.const 2)) (i32.const 0x0f0e0d0c))
(assert_return (invoke "count past the width" (i32.const 8) (i32.const -1)) (i32.const 0x07060504))
(assert_return (invoke "count past the width" (i32.const 0) (i32.const 0x40000001)) (i32.const 0x07060504))
(assert_return (invoke "count of the width" (i32.const 3) (i32.const 4)) (i32.const 7))
(assert_return (invoke "negative count" (i32.const 0x20000001)) (i64.const 0x0f0e0d0c0b0a0908))
(assert_return (invoke "wide index" (i64.const 0x180000003)) (i32.const 0x0706))

;; The least value divided by -1 traps.
(module
  (func (export "i32.div_s") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
  (func (export "i64.div_s") (param i64 i64) (result i64) (i64.div_s (local.get 0) (local.get 1)))
  (func (export "by constant") (param i32) (result i32) (i32.div_s (local.get 0) (i32.const -1))))

(assert_trap (invoke "i32.div_s" (i32.const 0x80000000) (i32.const -1)) "integer overflow")
(assert_trap (invoke "i64.div_s" (i64.const 0x8000000000000000) (i64.const -1)) "integer overflow")
(assert_trap (invoke "by constant" (i32.const 0x80000000)) "integer overflow")

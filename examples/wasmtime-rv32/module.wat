(module
  (import "board" "report" (func $report (param i32 f64)))
  (memory 1 1)
  (data (i32.const 0) "\03\01\04\01\05\09\02\06")

  ;; Reports the mean of the first bytes of memory, from a copy at an odd address.
  (func (export "mean") (param $count i32) (local $at i32) (local $sum f64)
    (memory.copy (i32.const 101) (i32.const 0) (i32.const 16))
    (loop
      (local.set $sum
        (f64.add (local.get $sum) (f64.convert_i32_u (i32.load8_u offset=101 (local.get $at)))))
      (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $count))))
    (call $report (local.get $count) (f64.div (local.get $sum) (f64.convert_i32_u (local.get $count)))))

  (func (export "peek") (param i32) (drop (i32.load (local.get 0))))
  (func (export "divide") (param i32) (drop (i32.div_u (i32.const 1) (local.get 0))))
  (func $recurse (export "recurse") (param i32) (call $recurse (local.get 0)) (unreachable))
  (func (export "spin") (param i32) (loop (br 0))))

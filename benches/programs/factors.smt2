; Is there a product of two 14-bit numbers that is this prime?
(declare-const x (_ BitVec 28))
(declare-const y (_ BitVec 28))
(assert (and (bvult (_ bv1 28) x) (bvult x (_ bv16384 28)) (bvult (_ bv1 28) y) (bvult y (_ bv16384 28))))
(assert (= (bvmul x y) (_ bv100000007 28)))
(check-sat)

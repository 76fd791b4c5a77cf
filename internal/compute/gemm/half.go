package gemm

// A pair is two bfloat16 numbers that follow each other in a sum.
type pair uint32

// Package fuzz holds only a test, which calls every op with random shapes, dtypes, attributes and values.
//
// Random bytes would almost never pass a shape function, so Go's fuzzing engine is of no use here. The test changes
// whole calls instead, starting from the valid ones in testdata/seeds.txt. For an op that has none it searches for one,
// guided by the op's error messages; -ops.update appends what it finds. See docs/internals/fuzzing.md.
package fuzz

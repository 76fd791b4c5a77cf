// Package fuzz has only tests: the fuzzers of Runnel's parsers, which docs/internals/fuzzing.md describes. They are in
// one package because most of them need the whole runtime, and so can share one instrumented build.
package fuzz

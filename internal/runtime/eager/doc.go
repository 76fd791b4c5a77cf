// Package eager takes each op or call that is issued on a Scope to the kernel, plan or handler that runs it.
//
// The root package's Scope, Runtime, Variable and Function are defined as the types of those names here, so any package
// of this module crosses over with a pointer conversion. For the same reason they have no exported or embedded fields.
package eager

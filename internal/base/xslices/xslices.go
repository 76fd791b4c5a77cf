// Package xslices holds what the standard library's slices lacks.
package xslices

// Map returns f of each element. The result is never nil.
func Map[S, D any](src []S, f func(S) D) []D {
	dst := make([]D, len(src))
	for i, v := range src {
		dst[i] = f(v)
	}
	return dst
}

// TryMap is Map for a function that can fail. It stops at the first error.
func TryMap[S, D any](src []S, f func(S) (D, error)) ([]D, error) {
	dst := make([]D, len(src))
	for i, v := range src {
		var err error
		if dst[i], err = f(v); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// Iota returns the numbers from 0 to n-1.
func Iota(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

//go:build !linux && !darwin

package atomicfile

func exchange(_, _ string) error { return errNoExchange }

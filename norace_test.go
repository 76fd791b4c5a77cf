//go:build !race

package runnel_test

const raceEnabled = false

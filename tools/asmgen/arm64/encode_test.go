package arm64

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"
)

// TestCommentsAreTheDisassembly checks every word of the generated files against a disassembler.
func TestCommentsAreTheDisassembly(t *testing.T) {
	paths, err := filepath.Glob("../../../internal/compute/*/simd*_arm64.s")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %v, %v", paths, err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		words := regexp.MustCompile(`WORD \$(\w+) // (.*)`).FindAllStringSubmatch(string(text), -1)
		if len(words) == 0 {
			t.Errorf("%s has no words", path)
		}
		for _, match := range words {
			word, err := strconv.ParseUint(match[1], 0, 32)
			if err != nil {
				t.Fatal(err)
			}
			decoded, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, uint32(word)))
			if got := arm64asm.GNUSyntax(decoded); err != nil || got != match[2] {
				t.Fatalf("%s: %s is %q (%v), not %q", path, match[1], got, err, match[2])
			}
		}
	}
}

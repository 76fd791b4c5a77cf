package params

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
)

// Generate writes the functions emitted so far, and their declarations, to the package in dir.
func (f File) Generate(dir string) {
	for name, value := range map[string]string{
		"out": dir + "/simd_amd64.s", "stubs": dir + "/simd_amd64.go", "pkg": f.pkg.Name(),
	} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	build.ConstraintExpr("!purego")
	build.Generate()
}

module github.com/runnel-ml/runnel/tools

go 1.26.0

require github.com/mmcloughlin/avo v0.6.0

require golang.org/x/arch v0.34.0

require (
	github.com/bufbuild/protocompile v0.14.1
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.53.0 // indirect
	google.golang.org/protobuf v1.36.12
)

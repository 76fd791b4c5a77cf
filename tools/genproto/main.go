// Genproto writes the Go code for every .proto file in the given folders of the module.
//
//	go -C tools run ./genproto internal/format/tfpb
//
// A file is known to the protobuf registry, and to imports, as "runnel/" followed by its path in the module, so it
// cannot collide with TensorFlow's own files in a program that links both.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const prefix = "runnel/"

func main() {
	root := flag.String("root", "..", "the module's root folder")
	flag.Parse()
	if err := generate(*root, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func generate(root string, dirs []string) error {
	request, err := compile(os.DirFS(root), dirs)
	if err != nil {
		return err
	}
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	for _, f := range plugin.Files {
		if f.Generate {
			gengo.GenerateFile(plugin, f)
		}
	}
	response := plugin.Response()
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, f := range response.GetFile() {
		name := filepath.Join(root, strings.TrimPrefix(f.GetName(), prefix))
		if err := os.WriteFile(name, []byte(f.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// compile parses the .proto files in dirs and returns the request that protoc would send to a plugin.
func compile(module fs.FS, dirs []string) (*pluginpb.CodeGeneratorRequest, error) {
	request := &pluginpb.CodeGeneratorRequest{Parameter: proto.String("paths=source_relative")}
	for _, dir := range dirs {
		names, err := fs.Glob(module, path.Join(dir, "*.proto"))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			request.FileToGenerate = append(request.FileToGenerate, prefix+name)
		}
	}
	if len(request.FileToGenerate) == 0 {
		return nil, errors.New("no .proto files: name folders relative to the module's root")
	}
	compiler := protocompile.Compiler{
		SourceInfoMode: protocompile.SourceInfoStandard,
		Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
			Accessor: func(name string) (io.ReadCloser, error) { return module.Open(strings.TrimPrefix(name, prefix)) },
		}),
	}
	files, err := compiler.Compile(context.Background(), request.FileToGenerate...)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor) // imports first, as plugins require
	add = func(f protoreflect.FileDescriptor) {
		if seen[f.Path()] {
			return
		}
		seen[f.Path()] = true
		for i := range f.Imports().Len() {
			add(f.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(f))
	}
	for _, f := range files {
		add(f)
	}
	return request, nil
}

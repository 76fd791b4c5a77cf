package export

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/kernels/table"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
)

// savedTable is a mutable table, and the name of its node.
type savedTable struct {
	node string
	table.Saved
}

// savedAsset is a file of a loaded model, with its name in the new one and the node that is fed its path.
type savedAsset struct {
	files          *savedfs.Snapshot
	from, to, node string
}

// capture returns the node for a constant, or for the handle of a variable or table.
func (w *writer) capture(base string, t dense.Tensor) (node string, err error) {
	if t.DType() != dense.Resource {
		return w.constant(base, t), nil
	}
	resource, err := op.Unbox[any](t, "resource")
	if err != nil {
		return "", err
	}
	if node = w.handles[resource]; node != "" {
		return node, nil
	}
	switch v, isVariable := resource.(*op.Variable); {
	case isVariable:
		node, err = w.addVariable(v)
	case table.Is(t):
		node, err = w.addTable(t)
	default:
		err = status.Errorf(status.Unimplemented, "it uses %s, but variables and tables are the only resources that "+
			"can be saved", t)
	}
	w.handles[resource] = node
	return node, err
}

// addVariable adds a variable for the saver to restore or, if it names an asset, for the init op to set.
func (w *writer) addVariable(v *op.Variable) (string, error) {
	node := w.sharedNode(v.Name, "VarHandleOp", op.Attrs{"dtype": v.DType, "shape": v.Shape})
	files, isAsset := v.AssetIn.(*savedfs.Snapshot)
	if !isAsset {
		w.variables = append(w.variables, v)
		return node, nil
	}
	from, err := model.AssetPath(v)
	if err != nil {
		return "", err
	}
	asset := savedAsset{files: files, from: from, to: w.unique(path.Base(from))}
	asset.node = w.constant(node+"/path", dense.Scalar(path.Join(savedfs.AssetsFolder, asset.to)))
	w.assets = append(w.assets, asset)
	assign := w.node(node+"/Assign", "AssignVariableOp", op.Attrs{"dtype": v.DType}, node, asset.node)
	w.inits = append(w.inits, "^"+assign)
	return node, nil
}

// addTable adds a table for the saver to restore or, if it never changes, for the init op to fill.
func (w *writer) addTable(handle dense.Tensor) (string, error) {
	t, err := table.Save(op.NewEnv(context.Background()), handle)
	if err != nil {
		return "", err
	}
	var inputs []string
	for _, key := range t.Inputs {
		inputs = append(inputs, w.constant("reserved_key", key))
	}
	node := w.sharedNode("table", t.Op, t.Attrs, inputs...)
	if t.Mutable {
		w.tables = append(w.tables, savedTable{node, t})
	} else {
		keys, values := w.constant(node+"/keys", t.Keys), w.constant(node+"/values", t.Values)
		w.inits = append(w.inits, "^"+w.importTable(savedTable{node, t}, keys, values))
	}
	return node, nil
}

func (w *writer) importTable(t savedTable, keys, values string) string {
	attrs := op.Attrs{"Tin": t.Keys.DType(), "Tout": t.Values.DType()}
	return w.node(t.node+"/Import", "LookupTableImportV2", attrs, t.node, keys, values)
}

// addInit adds the init op, and lists the assets.
func (w *writer) addInit(meta *tfpb.MetaGraphDef) {
	nodes := &tfpb.CollectionDef_NodeList{Value: []string{w.node("init", "NoOp", nil, w.inits...)}}
	meta.CollectionDef[MainOpCollection] = &tfpb.CollectionDef{Kind: &tfpb.CollectionDef_NodeList_{NodeList: nodes}}
	for _, a := range w.assets {
		info := &tfpb.TensorInfo{Encoding: &tfpb.TensorInfo_Name{Name: a.node + ":0"}}
		meta.AssetFileDef = append(meta.AssetFileDef, &tfpb.AssetFileDef{TensorInfo: info, Filename: a.to})
	}
}

// checkpointKeys returns the keys and dtypes of the variables, and then those of each table's keys and values.
func (w *writer) checkpointKeys() (keys []string, dtypes []dense.DType) {
	for _, v := range w.variables {
		key := w.handles[v]
		if w.needsObjects() {
			key += valueSuffix
		}
		keys, dtypes = append(keys, key), append(dtypes, v.DType)
	}
	for _, t := range w.tables {
		keys = append(keys, t.node+"/.keys", t.node+"/.values")
		dtypes = append(dtypes, t.Keys.DType(), t.Values.DType())
	}
	return keys, dtypes
}

// addSaver adds the nodes that save and restore the variables and mutable tables, and lists the former in collections.
func (w *writer) addSaver(meta *tfpb.MetaGraphDef) {
	keys, dtypes := w.checkpointKeys()
	prefix := w.node("save/filename", "PlaceholderWithDefault", op.Attrs{"dtype": dense.String, "shape": op.Dims()},
		w.constant("save/default", dense.Scalar("model")))
	where := []string{
		prefix, w.constant("save/keys", dense.Of(keys)), w.constant("save/slices", dense.Of(make([]string, len(keys)))),
	}
	restore := w.node("save/restore", "RestoreV2", op.Attrs{"dtypes": dtypes}, where...)
	restored := func(i int) string { return fmt.Sprintf("%s:%d", restore, i) }

	var reads, assigns []string
	var all, trained [][]byte
	for i, v := range w.variables {
		node, attrs := w.handles[v], op.Attrs{"dtype": v.DType}
		read := w.node(node+"/Read", "ReadVariableOp", attrs, node)
		assign := w.node(node+"/Assign", "AssignVariableOp", attrs, node, restored(i))
		reads, assigns = append(reads, read), append(assigns, "^"+assign)
		def, err := proto.Marshal(&tfpb.VariableDef{
			VariableName: node + ":0", InitializerName: assign, SnapshotName: read + ":0",
			IsResource: true, Trainable: w.trainable[v],
		})
		if all, w.err = append(all, def), errors.Join(w.err, err); w.trainable[v] {
			trained = append(trained, def)
		}
	}
	for _, t := range w.tables {
		attrs := op.Attrs{"Tkeys": t.Keys.DType(), "Tvalues": t.Values.DType()}
		export := w.node(t.node+"/Export", "LookupTableExportV2", attrs, t.node)
		assigns = append(assigns, "^"+w.importTable(t, restored(len(reads)), restored(len(reads)+1)))
		reads = append(reads, export+":0", export+":1")
	}
	save := w.node("save/save", "SaveV2", op.Attrs{"dtypes": dtypes}, append(where, reads...)...)
	meta.SaverDef = &tfpb.SaverDef{
		FilenameTensorName: prefix + ":0",
		SaveTensorName:     w.node("save/saved", "Identity", op.Attrs{"T": dense.String}, prefix, "^"+save) + ":0",
		RestoreOpName:      w.node("save/restore_all", "NoOp", nil, assigns...),
		Version:            tfpb.SaverDef_V2,
	}
	for name, defs := range map[string][][]byte{"variables": all, "trainable_variables": trained} {
		values := &tfpb.CollectionDef_BytesList{Value: defs}
		meta.CollectionDef[name] = &tfpb.CollectionDef{Kind: &tfpb.CollectionDef_BytesList_{BytesList: values}}
	}
}

// writeState writes the assets and the checkpoint, with its object graph unless that is nil.
func (w *writer) writeState(ctx context.Context, dir string, objects *tfpb.TrackableObjectGraph) error {
	for _, a := range w.assets {
		if err := a.files.CopyAsset(a.from, dir, path.Join(savedfs.AssetsFolder, a.to)); err != nil {
			return err
		}
	}
	keys, _ := w.checkpointKeys()
	var items []bundle.Item
	add := func(value dense.Tensor) { items = append(items, bundle.Item{Key: keys[len(items)], Value: value}) }
	for _, v := range w.variables {
		value, err := v.Read()
		if err != nil {
			return err
		}
		defer (*dense.Pool)(nil).Release(value)
		add(value)
	}
	for _, t := range w.tables {
		add(t.Keys)
		add(t.Values)
	}
	if objects != nil {
		encoded, err := proto.Marshal(objects)
		if err != nil {
			return err
		}
		items = append(items, bundle.Item{Key: bundle.ObjectGraphKey, Value: dense.Scalar(string(encoded))})
	}
	return bundle.Save(ctx, filepath.Join(dir, filepath.FromSlash(savedfs.CheckpointPrefix)), items)
}

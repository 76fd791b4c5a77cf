// Package saver defines the ops with which a graph restores and saves its own variables.
package saver

import (
	"bytes"

	"github.com/runnel-ml/runnel/internal/bundle"
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// Both ops take a prefix, and then a key and a slice for each tensor.
const prefixInput, keysInput, slicesInput, firstTensor = 0, 1, 2, 3

func init() {
	op.Define("RestoreV2", op.Def{
		Shape:  func(s *op.Infer) error { return checkLists(s, s.NumOutputs()) },
		Kernel: op.Always(restore),
		Grad:   op.NoGradient,
	})
	op.Define("SaveV2", op.Def{
		Shape:  func(s *op.Infer) error { return checkLists(s, s.NumInputs()-firstTensor) },
		Kernel: op.Always(save),
		Grad:   op.NoGradient,
	})
}

func checkLists(s *op.Infer, tensors int) error {
	if n := dense.Count(s.Dims(prefixInput)); !op.CompatibleDims(n, 1) {
		return status.Invalidf("prefix must be one string, but has shape %s", s.Input(prefixInput))
	}
	for _, i := range []int{keysInput, slicesInput} {
		s.Same("the numbers of tensors and of "+s.InputName(i), tensors, s.WithRank(i, 1)[0])
	}
	return nil
}

// arguments returns the prefix, and what is asked of each tensor.
func arguments(c *op.Call) (string, []bundle.Request, error) {
	prefix := dense.Data[string](c.In[prefixInput])[0]
	if c.Env.Files == nil {
		return "", nil, status.Errorf(status.PermissionDenied, "ops were given no files, so %q is out of reach", prefix)
	}
	requests := make([]bundle.Request, c.In[keysInput].Len())
	for i, key := range dense.Data[string](c.In[keysInput]) {
		slice, err := bundle.ParseSlice(dense.Data[string](c.In[slicesInput])[i])
		if err != nil {
			return "", nil, err
		}
		requests[i] = bundle.Request{Key: key, Slice: slice}
	}
	return prefix, requests, nil
}

func restore(c *op.Call) error {
	prefix, requests, err := arguments(c)
	if err != nil {
		return err
	}
	r, err := bundle.Open(c.Env.Files, prefix)
	if err != nil {
		return err
	}
	tensors, err := r.Read(c.Env.Context, requests...)
	if err != nil {
		return err
	}
	for i, t := range tensors {
		if want := c.Node.OutTypes[i]; t.DType() != want {
			return status.Invalidf("%s.index: tensor %q is %s, but the graph wants %s", prefix, requests[i].Key, t.Type(), want)
		}
		c.SetOutput(i, t)
		c.Pool.Release(t)
	}
	return nil
}

func save(c *op.Call) error {
	prefix, requests, err := arguments(c)
	if err != nil {
		return err
	}
	items := make([]bundle.Item, len(requests))
	for i, r := range requests {
		items[i] = bundle.Item{Key: r.Key, Slice: r.Slice, Value: c.In[firstTensor+i]}
	}
	var data bytes.Buffer
	index, err := bundle.Encode(c.Env.Context, &data, items)
	if err == nil {
		err = c.Env.Files.WriteFile(prefix+".data-00000-of-00001", data.Bytes())
	}
	if err != nil {
		return err
	}
	return c.Env.Files.WriteFile(prefix+".index", index)
}

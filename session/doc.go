// Package session runs TensorFlow 1 graphs: frozen graphs, training graphs with their initializers and savers, and any
// tensor of a SavedModel.
//
//	g, err := session.Load(os.DirFS("."), "frozen_inference_graph.pb")
//	s := session.New(g)
//	out, err := s.Run(ctx, runnel.Named{"image_tensor:0": image}, []string{"detection_boxes:0"})
//
// As in TensorFlow, a tensor is named "node:1", or "node" for a node's first output. A [Graph] only grows, and a
// [Session] holds the values of its variables and tables. Both are safe for concurrent use.
//
// To call the signatures of a SavedModel, package savedmodel is simpler.
package session

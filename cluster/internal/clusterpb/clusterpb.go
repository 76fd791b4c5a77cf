// Package clusterpb holds the messages of TensorFlow's eager and worker services, cut down to the fields that Runnel
// uses. Numbers are TensorFlow's. Messages that are usually stored or compared rather than read are declared as bytes.
package clusterpb

//go:generate go -C ../../../tools run ./genproto cluster/internal/clusterpb

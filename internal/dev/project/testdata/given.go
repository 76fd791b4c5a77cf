// This is what a fragment of Go in the manual may take for granted.
package manual

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/cloudfs"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/example"
	"github.com/runnel-ml/runnel/gpu"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
	"github.com/runnel-ml/runnel/libtf"
	"github.com/runnel-ml/runnel/models"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/picture"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/session"
)

var (
	ctx                         context.Context
	s                           *runnel.Scope
	x, y, w, b, labels, initial *runnel.Tensor
	inputs                      runnel.Named
	weights                     []*runnel.Variable
	variables                   map[string]*runnel.Variable
	predict                     func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor

	model     *savedmodel.Model
	signature *savedmodel.Signature

	p         *nn.Params
	layer     *nn.Dense
	optimizer *nn.Optimizer
	seed      uint64
	steps     int

	pixels            []float32
	file, configProto []byte
	address           string
	mux               *http.ServeMux
	grpcServer        *grpc.Server
)

//go:build linux || darwin

package gpu

import (
	"strconv"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/backend/offload"
	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/backend/xla/callmodule"
	"github.com/runnel-ml/runnel/internal/backend/xla/pjrt"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Device is a device that [Attach] added.
type Device struct {
	Name        string // in full, for [runnel.Scope.On]
	Description string // the hardware, as its plugin calls it
	Library     string // the file that drives it
}

// Option configures [Attach].
type Option func(*settings)

type settings struct {
	plugin, emulator string
	fraction         float64
	tensorFloat32    bool
}

// WithPlugin uses the PJRT plugin at a path, instead of looking for one.
func WithPlugin(path string) Option { return func(s *settings) { s.plugin = path } }

// WithMemoryFraction caps the share of each GPU's memory that tensors may take, which is 0.75 by default: the
// CUDA libraries allocate outside it. Memory is taken as it is needed, and an op that needs more fails with
// [runnel.ResourceExhausted]. All runtimes share a plugin, so they must ask for the same cap.
func WithMemoryFraction(fraction float64) Option { return func(s *settings) { s.fraction = fraction } }

// WithTensorFloat32 lets float32 products and convolutions round their operands to 10 bits of fraction, as TensorFlow
// and JAX do by default. That is several times faster on recent GPUs. Without it, results match the CPU's closely.
func WithTensorFloat32() Option { return func(s *settings) { s.tensorFloat32 = true } }

// WithEmulator adds, in place of real GPUs, one that is XLA on the CPU, inside the libtensorflow at a path. It runs the
// same modules as a GPU would, so it shows whether a model can be lowered, but not how fast it would be.
func WithEmulator(libtensorflow string) Option {
	return func(s *settings) { s.emulator = libtensorflow }
}

// Attach adds the devices of a PJRT plugin to rt, as GPU:0, GPU:1 and so on. Unless it is given a plugin, it takes the
// one that [FindPlugin] does.
func Attach(rt *runnel.Runtime, options ...Option) ([]Device, error) {
	if rt == nil {
		return nil, status.Invalidf("the runtime is nil")
	}
	s := settings{fraction: pjrt.DefaultFraction}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	if ok := s.fraction > 0 && s.fraction <= 1; !ok {
		return nil, status.Invalidf("the memory fraction is %v, but must be above 0 and at most 1", s.fraction)
	}
	found, library, err := s.open()
	if err != nil {
		return nil, err
	}
	inner := (*eager.Runtime)(rt)
	var devices []Device
	for i, d := range found {
		added, err := inner.AddHandler("GPU:"+strconv.Itoa(i), offload.New(inner, d, s.tensorFloat32))
		if err != nil {
			return devices, err
		}
		devices = append(devices, Device{added.Name(), d.Description(), library})
	}
	return devices, nil
}

func (s settings) open() (devices []xla.Device, library string, err error) {
	if s.emulator != "" {
		d, err := callmodule.Open(s.emulator)
		return []xla.Device{d}, s.emulator, err
	}
	if s.plugin == "" {
		if s.plugin, err = FindPlugin(); err != nil {
			return nil, "", err
		}
	}
	devices, err = pjrt.Open(s.plugin, s.fraction)
	return devices, s.plugin, err
}

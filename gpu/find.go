//go:build linux || darwin

package gpu

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// pluginVariable is the environment variable that names a plugin.
const pluginVariable = "RUNNEL_PJRT_PLUGIN"

// FindPlugin returns the path in the environment variable RUNNEL_PJRT_PLUGIN if that is set. Otherwise it looks for
// JAX's CUDA or ROCm plugin, or libtpu, among the packages of the active virtual or conda environment, of the python3
// on the PATH, of the user and of the system. It runs nothing. If there is none, the error says what to install.
func FindPlugin() (string, error) {
	if path := os.Getenv(pluginVariable); path != "" {
		return path, nil
	}
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(prefixes, "/usr/local", "/usr") {
		for _, plugin := range []string{"jax_plugins/xla_cuda*/*.so", "jax_plugins/xla_rocm*/*.so",
			"libtpu/libtpu.so"} {
			// A prefix with a malformed pattern in it has no plugin that could be found.
			paths, _ := filepath.Glob(filepath.Join(prefix, "lib", "python3*", "*-packages", plugin))
			if prefix != "" && len(paths) > 0 {
				return paths[len(paths)-1], nil // the latest CUDA
			}
		}
	}
	return "", status.Errorf(status.NotFound, "no PJRT plugin was found: for an NVIDIA GPU, run "+
		`pip install "jax[cuda12]"; or set %s to the path of one`, pluginVariable)
}

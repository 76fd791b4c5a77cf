package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"

	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// Spec describes a cluster, and this process's place in it.
type Spec struct {
	// Jobs holds the host:port of each task, by job and index. An empty address leaves an index unused.
	Jobs map[string][]string
	// Job and Index name this process's own task. A client that is not one of the tasks leaves Job empty.
	Job   string
	Index int
}

// maxTasks bounds the index of a task, which sizes a slice.
const maxTasks = 1 << 20

// FromEnvironment returns the Spec in the variable TF_CONFIG.
func FromEnvironment() (Spec, error) {
	text := os.Getenv("TF_CONFIG")
	if text == "" {
		return Spec{}, status.Errorf(status.NotFound, "TF_CONFIG is not set")
	}
	return ParseTFConfig(text)
}

// ParseTFConfig reads the JSON of TF_CONFIG. A job is a list of addresses, or an object that maps indices to them.
func ParseTFConfig(text string) (Spec, error) {
	var config struct {
		Cluster map[string]json.RawMessage
		Task    struct {
			Type  string
			Index int
		}
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return Spec{}, status.Invalidf("TF_CONFIG is malformed: %w", err)
	}
	s := Spec{Jobs: map[string][]string{}, Job: config.Task.Type, Index: config.Task.Index}
	for job, tasks := range config.Cluster {
		var list []string
		var sparse map[int32]string
		if json.Unmarshal(tasks, &list) == nil {
			s.Jobs[job] = list
		} else if json.Unmarshal(tasks, &sparse) != nil {
			return Spec{}, status.Invalidf("job %q of TF_CONFIG must hold addresses, but is %s", job, tasks)
		} else if err := s.addJob(job, sparse); err != nil {
			return Spec{}, err
		}
	}
	return s, s.check()
}

// ParseServerDef reads a serialized ServerDef.
func ParseServerDef(encoded []byte) (Spec, error) {
	var def tfpb.ServerDef
	if err := tfpb.Unmarshal(encoded, &def); err != nil {
		return Spec{}, status.Invalidf("the ServerDef is malformed: %w", err)
	}
	if def.Protocol != "" && def.Protocol != "grpc" {
		return Spec{}, status.Errorf(status.Unimplemented, "the protocol must be grpc, not %q", def.Protocol)
	}
	s := Spec{Jobs: map[string][]string{}, Job: def.JobName, Index: int(def.TaskIndex)}
	for _, job := range def.GetCluster().GetJob() {
		if err := s.addJob(job.Name, job.Tasks); err != nil {
			return Spec{}, err
		}
	}
	return s, s.check()
}

func (s Spec) addJob(job string, tasks map[int32]string) error {
	var list []string
	for index, address := range tasks {
		if index < 0 || index >= maxTasks {
			return status.Invalidf("job %q has a task with the index %d", job, index)
		}
		list = append(list, make([]string, max(0, int(index)+1-len(list)))...)
		list[index] = address
	}
	s.Jobs[job] = list
	return nil
}

func (s Spec) check() error {
	for _, job := range slices.Sorted(maps.Keys(s.Jobs)) {
		if name, err := device.Parse("/job:" + job); err != nil || name.Job != job || job == "" {
			return status.Invalidf("%q cannot be the name of a job", job)
		}
		for index, address := range s.Jobs[job] {
			if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
				return status.Invalidf("task %d of job %q needs a host:port, not %q", index, job, address)
			}
		}
	}
	if s.Job != "" && s.Address() == "" {
		return status.Invalidf("the cluster has no task %d in job %q", s.Index, s.Job)
	}
	return nil
}

// Address returns the address of the process's own task, or "" if it is not one.
func (s Spec) Address() string {
	if tasks := s.Jobs[s.Job]; s.Index >= 0 && s.Index < len(tasks) {
		return tasks[s.Index]
	}
	return ""
}

// Task returns the name that the process's devices start with, such as /job:worker/replica:0/task:1.
func (s Spec) Task() string {
	if s.Job == "" {
		return fmt.Sprintf("/job:%s/replica:0/task:0", device.Host.Job)
	}
	return roster.Task(s.Job, s.Index)
}

func (s Spec) clusterDef() *tfpb.ClusterDef {
	def := new(tfpb.ClusterDef)
	for _, name := range slices.Sorted(maps.Keys(s.Jobs)) {
		job := &tfpb.JobDef{Name: name, Tasks: map[int32]string{}}
		for index, address := range s.Jobs[name] {
			if address != "" {
				job.Tasks[int32(index)] = address
			}
		}
		def.Job = append(def.Job, job)
	}
	return def
}

// Package roster names the tasks of a cluster.
package roster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// Task returns the full name of a task.
func Task(job string, index int) string { return fmt.Sprintf("/job:%s/replica:0/task:%d", job, index) }

// TaskOf returns the task in the full name of a device.
func TaskOf(device string) string {
	task, _, _ := strings.Cut(device, "/device:")
	return task
}

// Compare orders tasks or devices by name, and their indices by value.
func Compare(a, b string) int {
	x, _ := device.Parse(a)
	y, _ := device.Parse(b)
	number := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	return cmp.Or(cmp.Compare(x.Job, y.Job), number(x.Task, y.Task), cmp.Compare(x.Type, y.Type),
		number(x.Index, y.Index), cmp.Compare(a, b))
}

// Member is one task of a cluster.
type Member struct {
	Name, Address string
	Job           string
	Index         int32
}

// Members lists a cluster's tasks in order.
func Members(cluster *tfpb.ClusterDef) (members []Member) {
	for _, job := range cluster.GetJob() {
		for index, address := range job.Tasks {
			members = append(members, Member{Task(job.Name, int(index)), address, job.Name, index})
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return Compare(a.Name, b.Name) })
	return members
}

// Leader returns the task that forms the groups of collectives: the first chief, or else worker, or else task.
func Leader(members []Member) string {
	for _, job := range []string{"chief", "worker", ""} {
		if i := slices.IndexFunc(members, func(m Member) bool { return job == "" || m.Job == job }); i >= 0 {
			return members[i].Name
		}
	}
	return ""
}

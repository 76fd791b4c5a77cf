package profile

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"time"
)

// traceEvent is one entry of Chrome's trace event format. Times are in microseconds.
type traceEvent struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Args     map[string]string `json:"args"`
}

// WriteTimeline writes the events in Chrome's trace event format. Each device is a process, and ops that overlap are
// spread over as many rows as it takes.
func (p *Profile) WriteTimeline(w io.Writer) error {
	events := p.Events()
	slices.SortStableFunc(events, func(a, b Event) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(b.Duration, a.Duration))
	})
	entries := []traceEvent{}
	processes, rows := map[string]int{}, map[string][]time.Time{} // for each row, when its last event ends
	for _, e := range events {
		if processes[e.Device] == 0 {
			processes[e.Device] = len(processes) + 1
			entries = append(entries, traceEvent{
				Name: "process_name", Phase: "M", Process: processes[e.Device],
				Args: map[string]string{"name": e.Device},
			})
		}
		row := slices.IndexFunc(rows[e.Device], func(end time.Time) bool { return !end.After(e.Start) })
		if row < 0 {
			row, rows[e.Device] = len(rows[e.Device]), append(rows[e.Device], time.Time{})
		}
		rows[e.Device][row] = e.Start.Add(e.Duration)
		args := map[string]string{"handler": e.Handler}
		if e.Node != "" {
			args["node"] = e.Node
		}
		if e.Err != nil {
			args["error"] = e.Err.Error()
		}
		entries = append(entries, traceEvent{
			Name: e.Op, Phase: "X", Process: processes[e.Device], Thread: row, Args: args,
			Start: microseconds(e.Start.Sub(events[0].Start)), Duration: microseconds(e.Duration),
		})
	}
	return json.NewEncoder(w).Encode(map[string][]traceEvent{"traceEvents": entries})
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

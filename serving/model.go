package serving

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// model keeps the versions under one path in step with its folder.
//
// A swap is the store of new routes. Nothing is closed or counted: a request holds the version that it found, and the
// garbage collector frees one that nothing holds.
type model struct {
	server     *Server
	name, path string
	files      fs.FS
	log        *slog.Logger
	cancel     context.CancelFunc
	routes     atomic.Pointer[routes]

	updating sync.Mutex // held while versions are chosen and loaded
	failures map[int64]*failure

	mu     sync.Mutex
	states map[int64]state
}

// routes is a configuration, and the versions that serve it. It is immutable.
type routes struct {
	config   Model
	versions map[int64]*version
	latest   *version
}

type state struct {
	stage servingpb.ModelVersionStatus_State
	err   error
}

// failure is the history of a version whose files do not load.
type failure struct {
	err      error
	stamp    stamp
	attempts int
	last     time.Time
}

// maxEnded is how many ended versions a model's status remembers.
const maxEnded = 100

func newModel(s *Server, config Model, files fs.FS) *model {
	m := &model{
		server: s, name: config.Name, path: config.Path, files: files, log: s.options.Logger.With("model", config.Name),
		failures: map[int64]*failure{}, states: map[int64]state{},
	}
	m.routes.Store(new(routes))
	return m
}

func (m *model) start() {
	ctx, cancel := context.WithCancel(m.server.ctx)
	m.cancel = cancel
	if m.routes.Load().latest == nil {
		m.log.Warn("waiting for a version", "path", m.path)
	}
	if interval := m.server.options.PollInterval; interval > 0 {
		m.server.pollers.Go(func() { m.poll(ctx, interval) })
	}
}

func (m *model) stop() {
	m.cancel()
	if (*m.server.models.Load())[m.name] == nil {
		m.server.metrics.forget(m.name)
	}
	m.log.Info("removed", "path", m.path)
	m.server.options.OnUnload()
}

func (m *model) poll(ctx context.Context, interval time.Duration) {
	reported := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		err := m.update(ctx)
		if err == nil || ctx.Err() != nil {
			reported = ""
			continue
		}
		m.server.metrics.pollFailures.WithLabelValues(m.name).Inc()
		if err.Error() != reported {
			m.log.Error("cannot update; any loaded versions stay", "error", logged(err))
			reported = err.Error()
		}
	}
}

func (m *model) update(ctx context.Context) error {
	m.updating.Lock()
	defer m.updating.Unlock()
	defer m.settle()
	next, err := m.prepare(ctx, m.routes.Load().config, true)
	if err != nil || ctx.Err() != nil || next.latest == nil { // the last version is never dropped for nothing
		return err
	}
	for number, old := range m.routes.Swap(next).versions {
		if v := next.versions[number]; v != nil && v != old { // loaded again, so its state does not change
			m.server.options.OnUnload()
		}
	}
	return nil
}

// prepare loads the versions that config asks for, and returns routes to them. A version that fails is passed over, so
// the one below it stays; that is an error only if there is no other. A poll also passes over a version that is still
// being copied, and loads one again whose files have changed.
func (m *model) prepare(ctx context.Context, config Model, polling bool) (next *routes, err error) {
	defer status.Catch(&err)
	folders, err := listVersions(m.files, m.path)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(m.failures, func(number int64, _ *failure) bool { return folders[number] == "" })
	wanted, limit := slices.Sorted(maps.Keys(folders)), cmp.Or(config.Latest, 1)
	if len(config.Versions) > 0 {
		wanted = slices.DeleteFunc(wanted, func(n int64) bool { return !slices.Contains(config.Versions, n) })
		limit = AllVersions
	}
	current := m.routes.Load()
	next = &routes{config: config, versions: map[int64]*version{}}
	var firstErr error
	for _, number := range slices.Backward(wanted) {
		v := current.versions[number]
		if v == nil || polling && m.dueForCheck(v) {
			fresh, err := m.tryLoad(ctx, number, folders[number], v, polling)
			if v = cmp.Or(fresh, v); v == nil {
				firstErr = cmp.Or(firstErr, err)
				continue
			}
		}
		if next.versions[number], next.latest = v, cmp.Or(next.latest, v); len(next.versions) == limit {
			break
		}
	}
	switch {
	case next.latest == nil && firstErr != nil:
		return nil, firstErr
	case len(wanted) == 0 && len(folders) > 0:
		return nil, status.Errorf(status.NotFound, "%s has the versions %v, but none of %v",
			m.path, slices.Sorted(maps.Keys(folders)), config.Versions)
	}
	return next, nil
}

// dueForCheck reports whether a poll should look at the files of a loaded version. The longer they have stayed the
// same, the fewer polls do, down to every tenth.
func (m *model) dueForCheck(v *version) bool {
	return time.Since(v.checked) >= min(time.Since(v.changed)/8, 10*m.server.options.PollInterval)
}

// quietTime is the longest that a poll wants a version's files to have stayed the same before it loads them.
const quietTime = time.Second

// quiet reports whether a folder's files stay as a stamp says until they are no longer new.
func (m *model) quiet(ctx context.Context, folder string, s stamp) bool {
	quiet := min(quietTime, m.server.options.PollInterval)
	wait := min(quiet, quiet-time.Since(s.newest))
	if quiet <= 0 || wait <= 0 {
		return true
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return m.unchanged(folder, s)
	}
}

func (m *model) unchanged(folder string, s stamp) bool {
	now, _ := stampOf(m.files, folder) // a failure shows in the digest
	return now.digest == s.digest
}

// tryLoad loads a version, unless its files are those of the one that serves, or have failed before and are not due for
// a retry. It gives neither a version nor an error if there is nothing to load, or nothing yet.
func (m *model) tryLoad(
	ctx context.Context, number int64, folder string, serving *version, polling bool,
) (*version, error) {
	files, err := stampOf(m.files, folder)
	options, f := &m.server.options, m.failures[number]
	if serving != nil {
		serving.checked = time.Now()
		if err != nil || files.digest == serving.stamp.digest {
			return nil, err
		}
	}
	if f == nil || f.stamp.digest != files.digest {
		f = &failure{stamp: files}
		if serving != nil {
			serving.changed = time.Now()
		}
	} else if f.attempts > options.LoadRetries || time.Since(f.last) < options.RetryInterval {
		return nil, f.err
	}
	if polling && !m.quiet(ctx, folder, files) {
		return nil, nil
	}
	m.setState(number, state{stage: servingpb.ModelVersionStatus_LOADING})
	start := time.Now()
	v, err := m.load(ctx, number, folder)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err == nil && polling && !m.unchanged(folder, files) {
		err = status.Errorf(status.Aborted, "version %d of %s changed while it was loaded", number, m.path)
	}
	m.server.metrics.loads.WithLabelValues(m.name, status.CodeOf(err).String()).Inc()
	if err != nil {
		f.err, f.attempts, f.last = err, f.attempts+1, time.Now()
		m.failures[number] = f
		m.setState(number, state{servingpb.ModelVersionStatus_END, err})
		m.log.Error("cannot load", "version", number, "attempt", f.attempts, "error", logged(err))
		return nil, err
	}
	delete(m.failures, number)
	v.stamp, v.changed, v.checked = files, start, start
	m.log.Info("loaded", "version", number, "again", serving != nil, "took", time.Since(start).Round(time.Millisecond))
	return v, nil
}

func (m *model) checkLabels(next *routes) error {
	for label, number := range next.config.Labels {
		old, known := m.routes.Load().config.Labels[label]
		if next.versions[number] == nil && (known && old != number || !known && !m.server.options.EarlyLabels) {
			return status.Errorf(status.FailedPrecondition, "the label %q is for version %d, which is not available",
				label, number)
		}
	}
	return nil
}

// setState leaves a version available while it serves, whatever becomes of loading it again.
func (m *model) setState(number int64, s state) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.routes.Load().versions[number] == nil {
		m.states[number] = s
	}
}

// settle makes the states agree with the routes.
func (m *model) settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	versions, ended := m.routes.Load().versions, 0
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(m.states))) {
		switch {
		case versions[number] != nil:
			m.states[number] = state{stage: servingpb.ModelVersionStatus_AVAILABLE}
		case m.states[number].stage != servingpb.ModelVersionStatus_END:
			m.states[number] = state{stage: servingpb.ModelVersionStatus_END}
			m.log.Info("unloaded", "version", number)
			m.server.options.OnUnload()
		default:
			if ended++; ended > maxEnded {
				delete(m.states, number)
			}
		}
	}
}

// status describes the versions that t names, the highest first.
func (s *Server) status(t target) (*servingpb.GetModelStatusResponse, error) {
	m, err := s.model(t)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	response := new(servingpb.GetModelStatusResponse)
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(m.states))) {
		if state := m.states[number]; !t.numbered || t.version == number {
			response.ModelVersionStatus = append(response.ModelVersionStatus,
				&servingpb.ModelVersionStatus{Version: number, State: state.stage, Status: statusProto(state.err)})
		}
	}
	if len(response.ModelVersionStatus) == 0 {
		return nil, t.notFound()
	}
	return response, nil
}

func statusProto(err error) *servingpb.StatusProto {
	if err == nil {
		return new(servingpb.StatusProto)
	}
	return &servingpb.StatusProto{ErrorCode: servingpb.StatusProto_Code(status.CodeOf(err)), ErrorMessage: message(err)}
}

// logged returns an error for the log. It may quote a model or a request, and not every handler escapes all controls.
func logged(err error) string { return printable.Name(err.Error()) }

// message returns the text of an error as valid UTF-8 of at most 1024 bytes.
func message(err error) string {
	const limit, more = 1024, "..."
	text := err.Error()
	if e, ok := errors.AsType[*status.Error](err); ok && e.Site != "" {
		bare := *e
		bare.Site = "" // a line of net/http or of gRPC, which tells a client nothing
		text = strings.Replace(text, e.Error(), bare.Error(), 1)
	}
	if text = strings.ToValidUTF8(text, "?"); len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len(more)], "") + more
	}
	return text
}

func parseVersion(text string) (number int64, ok bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil
}

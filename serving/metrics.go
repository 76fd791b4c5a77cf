package serving

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// metrics has the two request metrics under TensorFlow Serving's names, so that its dashboards keep working.
type metrics struct {
	requests, loads, pollFailures *prometheus.CounterVec
	latency, batchRows            *prometheus.HistogramVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	factory := promauto.With(r)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &metrics{
		requests: counter(":tensorflow:serving:request_count", "Requests, by outcome.", "model_name", "status"),
		latency: histogram(":tensorflow:serving:request_latency", "Microseconds that successful requests took.",
			prometheus.ExponentialBuckets(10, 2, 23), "model_name", "API", "entrypoint"),
		loads: counter("runnel_serving_loads_total", "Attempts to load a version, by outcome.", "model_name", "status"),
		pollFailures: counter("runnel_serving_poll_failures_total", "Polls that found nothing to serve, or failed.",
			"model_name"),
		batchRows: histogram("runnel_serving_batch_rows", "Rows in a batch, before padding.",
			prometheus.ExponentialBuckets(1, 2, 12), "model_name"),
	}
}

// forget drops the series of a model that was removed.
func (m *metrics) forget(model string) {
	for _, series := range []*prometheus.MetricVec{
		m.requests.MetricVec, m.loads.MetricVec, m.pollFailures.MetricVec, m.latency.MetricVec, m.batchRows.MetricVec,
	} {
		series.DeletePartialMatch(prometheus.Labels{"model_name": model})
	}
}

// observe records a finished request.
func (s *Server) observe(t target, api, entrypoint string, start time.Time, err error) {
	code := status.CodeOf(err)
	if code == status.Internal || code == status.Unknown {
		s.options.Logger.Error("request failed", "model", printable.Name(t.model), "api", api, "error", logged(err))
	}
	if s.options.Metrics == nil {
		return
	}
	if (*s.models.Load())[t.model] == nil { // clients must not be able to make up series
		t.model = ""
	}
	s.metrics.requests.WithLabelValues(t.model, code.String()).Inc()
	if err == nil {
		s.metrics.latency.WithLabelValues(t.model, api, entrypoint).Observe(float64(time.Since(start).Microseconds()))
	}
}

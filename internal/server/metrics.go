package server

import (
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/internal/config"
)

// newMetrics returns a registry with the metrics of the process. The node adds its own.
func (s *Server) newMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)}
	registry.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(liveHeap)), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}

	gauge("covey_build_info", "1, labelled with the node's version.", prometheus.Labels{"version": s.version}, func() float64 { return 1 })
	gauge("covey_format_level", "The format level that this node writes.", nil, func() float64 { return float64(s.level.Level()) })
	gauge("covey_client_connections", "Open client connections.", nil, func() float64 { return float64(s.front.listener.open.Load()) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "covey_client_connections_refused_total", Help: "Connections past LIMIT_CONNECTIONS."},
		func() float64 { return float64(s.front.listener.refused.Load()) })
	gauge("covey_data_dir_free_ratio", "The share of the data directory's file system that is free.", nil, s.freeRatio)

	expiry := func(use string, pair *pki.Pair) {
		gauge("covey_certificate_expiry_timestamp_seconds", "When a certificate of this node expires.", prometheus.Labels{"use": use},
			func() float64 { return float64(pair.Current().Leaf.NotAfter.Unix()) })
	}
	if s.access.clients != nil {
		expiry("clients", s.access.clients)
	}
	if s.access.peer != nil {
		expiry("peers", s.access.peer.Pair)
	}
	return registry
}

func (s *Server) freeRatio() float64 {
	free, total := config.DiskSpace(s.settings.DataDir)
	return float64(free) / float64(max(total, 1))
}

// Package metrics holds the manager's Prometheus metrics. Their names and labels are public.
package metrics

import (
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	lasso "github.com/rancher/lasso/pkg/metrics"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

const (
	prefix = "crd_manager_"
	// maxWriters bounds the series, since a writer picks its own name.
	maxWriters = 100
)

var (
	conditionDesc = prometheus.NewDesc(prefix+"policy_condition", "1 if the policy's condition is true, else 0.",
		[]string{"policy", "condition"}, nil)
	stateDesc      = perCRD("crd_state", "1 for the CRD's present state and reason.", "state", "reason")
	readyDesc      = perCRD("crd_ready", "1 if the CRD is usable, else 0.", "optional")
	behindDesc     = perCRD("crd_behind", "1 if the CRD is behind its source, else 0.")
	protectionDesc = perCRD("crd_protection", "1 for the protection that is in force.", "protection")
	schemaDesc     = perCRD("crd_schema_protected", "1 if protect: Schema is in force, and 0 if it should be.")
	recreatedDesc  = perCRD("crd_recreated_timestamp_seconds", "When the CRD last came back under a new UID.")
)

func perCRD(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, append([]string{"policy", "crd"}, labels...), nil)
}

// Metrics are those of one process. Only the leader has any about policies.
type Metrics struct {
	Leader                       prometheus.Gauge
	Writes, Repairs, Recreations *prometheus.CounterVec
	ObjectsDone, ObjectsToDo     *prometheus.GaugeVec

	registry    *prometheus.Registry
	mutex       sync.Mutex
	statuses    map[string]v1alpha1.CRDPolicyStatus
	preventions *prometheus.CounterVec
	writers     sets.Set[string]
}

// New registers all metrics, lasso's and the Go runtime's among them.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append([]string{"policy", "crd"}, labels...))
	}
	progress := func(name, help string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"policy", "crd", "action"})
	}
	m := &Metrics{
		Leader:      auto.NewGauge(prometheus.GaugeOpts{Name: prefix + "leader", Help: "1 if this replica is the one at work, else 0."}),
		Writes:      counter("crd_writes_total", "Writes to the CRD.", "action"),
		Repairs:     counter("crd_repairs_total", "Writes that answered someone else's change or delete."),
		Recreations: counter("crd_recreations_total", "Times that the CRD came back under a new UID, without its objects."),
		ObjectsDone: progress("objects_done", "Objects done in the running, or else the last, inspection or migration."),
		ObjectsToDo: progress("objects_expected", "Objects that the running, or else the last, inspection or migration covers."),
		preventions: counter("crd_narrowings_prevented_total", "Updates that this replica's webhook kept from narrowing the CRD.", "writer"),
		writers:     sets.New[string](),
		registry:    registry,
		statuses:    map[string]v1alpha1.CRDPolicyStatus{},
	}
	auto.NewGauge(
		prometheus.GaugeOpts{
			Name: prefix + "build_info", Help: "1, with the version as a label.", ConstLabels: prometheus.Labels{"version": version},
		},
	).Set(1)
	registry.MustRegister(prometheus.CollectorFunc(m.collectStatuses), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	lasso.MustRegisterWithWorkqueue(registry)
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// SetStatus has the gauges follow a policy's status.
func (m *Metrics) SetStatus(policy string, status v1alpha1.CRDPolicyStatus) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.statuses[policy] = status
}

// CountPrevention counts an update that the webhook altered.
func (m *Metrics) CountPrevention(policy, crd, writer string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.writers.Has(writer) && m.writers.Len() >= maxWriters {
		writer = "other"
	}
	m.writers.Insert(writer)
	m.preventions.WithLabelValues(policy, crd, writer).Inc()
}

// SetUnpublished shows as not Ready a policy that this manager brings, or is named by, and whose
// status it cannot write. The gates of its revision are shut, whatever the stored status says.
func (m *Metrics) SetUnpublished(policy string) {
	m.SetStatus(policy,
		v1alpha1.CRDPolicyStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}}})
}

// StopLeading drops the series of all policies.
func (m *Metrics) StopLeading() {
	m.mutex.Lock()
	clear(m.statuses)
	m.mutex.Unlock()
	for _, vector := range m.vectors() {
		vector.Reset()
	}
	m.Leader.Set(0)
}

func (m *Metrics) vectors() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{
		m.Writes.MetricVec, m.Repairs.MetricVec, m.Recreations.MetricVec, m.ObjectsDone.MetricVec, m.ObjectsToDo.MetricVec,
	}
}

// Forget drops the series of one CRD of a policy or, if crd is empty, of the whole policy.
func (m *Metrics) Forget(policy, crd string) {
	labels := prometheus.Labels{"policy": policy}
	if crd != "" {
		labels["crd"] = crd
	} else {
		m.mutex.Lock()
		delete(m.statuses, policy)
		m.mutex.Unlock()
	}
	for _, vector := range m.vectors() {
		vector.DeletePartialMatch(labels)
	}
}

func (m *Metrics) collectStatuses(out chan<- prometheus.Metric) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	one := map[bool]float64{true: 1}
	for policy, status := range m.statuses {
		for _, condition := range status.Conditions {
			gauge(conditionDesc, one[condition.Status == metav1.ConditionTrue], policy, condition.Type)
		}
		for _, crd := range status.CRDs {
			gauge(stateDesc, 1, policy, crd.Name, string(crd.State), crd.Reason)
			gauge(readyDesc, one[crd.Ready], policy, crd.Name, strconv.FormatBool(crd.Optional))
			gauge(behindDesc, one[crd.Behind], policy, crd.Name)
			gauge(protectionDesc, 1, policy, crd.Name, string(crd.Protection))
			if crd.SchemaProtection == v1alpha1.SchemaEnforced || crd.SchemaProtection == v1alpha1.SchemaInactive {
				gauge(schemaDesc, one[crd.SchemaProtection == v1alpha1.SchemaEnforced], policy, crd.Name)
			}
			if crd.RecreatedAt != nil {
				gauge(recreatedDesc, float64(crd.RecreatedAt.Unix()), policy, crd.Name)
			}
		}
	}
}

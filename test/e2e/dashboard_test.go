//go:build linux

package e2e_test

import (
	"encoding/json"
	"strings"
	"testing"
)

type dashboardPanel struct {
	ID          int
	Type, Title string
	Datasource  struct{ UID string }
	GridPos     struct{ X, Y, W, H int }
	Targets     []struct{ Expr, LegendFormat string }
}

// dashboardPanels leaves out the rows.
func dashboardPanels(t *testing.T) (panels []dashboardPanel) {
	var dashboard struct{ Panels []dashboardPanel }
	check(t, json.Unmarshal([]byte(repositoryFile("deploy/grafana.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" {
			panels = append(panels, panel)
		}
	}
	if panels == nil {
		t.Fatal("the dashboard has no panels")
	}
	return panels
}

func TestDeployFilesHaveAWellFormedDashboard(t *testing.T) {
	t.Parallel()
	panels := dashboardPanels(t)
	for i, panel := range panels {
		if panel.Datasource.UID != "${datasource}" || len(panel.Targets) == 0 {
			t.Errorf("%q does not query the chosen data source", panel.Title)
		}
		for _, earlier := range panels[:i] {
			if a, b := panel.GridPos, earlier.GridPos; panel.ID == earlier.ID || a.X < b.X+b.W && b.X < a.X+a.W && a.Y < b.Y+b.H && b.Y < a.Y+a.H {
				t.Errorf("%q has the id or the place of %q", panel.Title, earlier.Title)
			}
		}
	}
}

// wantDashboardToShowData needs an alert that fires, for the panel that lists them.
func (w *watched) wantDashboardToShowData() {
	variables := strings.NewReplacer("$instance", ".+", "$__rate_interval", "1m", "$__range", "6h")
	for _, panel := range dashboardPanels(w.t) {
		for _, target := range panel.Targets {
			series, err := w.query(variables.Replace(target.Expr))
			if err != nil || len(series) == 0 {
				w.t.Errorf("%q shows nothing for %s: %v", panel.Title, target.Expr, err)
				continue
			}
			legend := target.LegendFormat
			for label, value := range series[0] {
				legend = strings.ReplaceAll(legend, "{{"+label+"}}", value)
			}
			if strings.Contains(legend, "{{") {
				w.t.Errorf("%q lacks a label for its legend %s", panel.Title, legend)
			}
		}
	}
}

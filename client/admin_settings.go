package client

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
)

// The values of [Settings.Block] and [Settings.Begin].
const (
	BlockNone   = "none"
	BlockWrites = "writes"
	BlockAll    = "all"

	BeginDeferred  = "deferred"
	BeginImmediate = "immediate"
)

const (
	// LabelKey followed by a label's name is its key in [Settings.Sources] and [SettingsChange.Unset].
	LabelKey = "label."
	// SourceObject, or SourcePrefix followed by the prefix, says where a setting comes from.
	SourceObject = "object"
	SourcePrefix = "prefix "
)

// Settings are what holds for an object: its own values, else those of the longest
// prefix that sets them, else the defaults.
type Settings struct {
	Block string `json:"block"`
	// MaxSizeMB bounds the database. Zero leaves that to the nodes' OBJECT_DB_MAX_MB.
	MaxSizeMB int64 `json:"max_size_mb"`
	// MaxCallsPerSec is zero for no limit.
	MaxCallsPerSec int64 `json:"max_calls_per_sec"`
	// Protected refuses a delete, a purge, a restore and an import that replaces.
	Protected bool `json:"protected"`
	// Begin is what a plain BEGIN does.
	Begin string `json:"begin"`
	// Capture records each transaction's changes, for [Object.Changes].
	Capture bool              `json:"capture"`
	Labels  map[string]string `json:"labels"`
	// Sources says where each value that is not a default comes from, by its key in JSON.
	Sources map[string]string `json:"sources"`
}

// SettingValues are some of the fields of [Settings]. One that is nil is not set.
type SettingValues struct {
	Block          *string           `json:"block,omitempty"`
	MaxSizeMB      *int64            `json:"max_size_mb,omitempty"`
	MaxCallsPerSec *int64            `json:"max_calls_per_sec,omitempty"`
	Protected      *bool             `json:"protected,omitempty"`
	Begin          *string           `json:"begin,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	Capture        *bool             `json:"capture,omitempty"`
}

// SettingsChange changes some settings, and leaves the others, and other labels, as they are.
type SettingsChange struct {
	Set SettingValues
	// Unset has the keys to leave to a prefix or the default again, such as
	// "max_size_mb" or "label.plan". "labels" stands for every label.
	Unset []string
}

// body is the change as a JSON merge patch.
func (c SettingsChange) body() (map[string]any, error) {
	body, labels := map[string]any{}, map[string]any{}
	text, _ := json.Marshal(c.Set) // Nothing in it can fail to encode.
	var set map[string]json.RawMessage
	_ = json.Unmarshal(text, &set)
	for key, value := range set {
		body[key] = value
	}
	for name, value := range c.Set.Labels {
		labels[name] = value
	}
	for _, key := range c.Unset {
		into, name := body, key
		if label, ok := strings.CutPrefix(key, LabelKey); ok {
			into, name = labels, label
		}
		if into[name] != nil {
			return nil, &Error{Code: CodeBadRequest, Message: key + " is both set and unset"}
		}
		into[name] = nil
	}
	if all, given := body["labels"]; len(labels) > 0 && (!given || all != nil) {
		body["labels"] = labels
	}
	return body, nil
}

// Applied is the result of a change of settings.
type Applied struct {
	Settings
	// Pending names the live nodes that had not confirmed the change in time. They follow by themselves.
	Pending []string `json:"pending,omitempty"`
}

// Set changes an object's own settings, and returns all that then hold for it. The object
// must exist. After [CodeOutcomeUnknown] it is safe to call again.
func (a Admin) Set(ctx context.Context, name string, change SettingsChange) (Applied, error) {
	return a.patch(ctx, about(http.MethodPatch, name, ""), change)
}

// SetPrefix changes the defaults of every object whose name begins with prefix, now or later.
func (a Admin) SetPrefix(ctx context.Context, prefix string, change SettingsChange) (Applied, error) {
	return a.patch(ctx, underPrefix(http.MethodPatch, prefix, ""), change)
}

func (a Admin) patch(ctx context.Context, request adminRequest, change SettingsChange) (applied Applied, err error) {
	if request.json, err = change.body(); err == nil {
		err = a.call(ctx, request, &applied)
	}
	return applied, err
}

// PrefixSettings returns what holds for a name that begins with prefix, and has no
// settings of its own or of a longer prefix. An object's are in [Admin.Inspect].
func (a Admin) PrefixSettings(ctx context.Context, prefix string) (settings Settings, err error) {
	err = a.call(ctx, underPrefix(http.MethodGet, prefix, ""), &settings)
	return settings, err
}

// Prefix is a prefix of names, and the defaults that it gives.
type Prefix struct {
	Prefix string        `json:"prefix"`
	Sets   SettingValues `json:"sets"`
}

// Prefixes lists the prefixes that set something, in order.
func (a Admin) Prefixes(ctx context.Context) ([]Prefix, error) {
	var answer struct{ Prefixes []Prefix }
	err := a.call(ctx, adminRequest{method: http.MethodGet, path: "/prefixes"}, &answer)
	return answer.Prefixes, err
}

package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

const (
	maxSizeMB          = 1 << 23
	maxCallsPerSec     = 1_000_000
	maxLabels          = 16
	maxLabelValueBytes = 255
)

var labelName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$`)

// values are what one object or prefix sets, as a shard stores them. A nil field is
// left to a prefix. Once they are in a shard, nothing that they point to changes.
type values struct {
	Block          *string           `json:"block,omitempty"`
	MaxSizeMB      *int64            `json:"max_size_mb,omitempty"`
	MaxCallsPerSec *int64            `json:"max_calls_per_sec,omitempty"`
	Protected      *bool             `json:"protected,omitempty"`
	Begin          *string           `json:"begin,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	Capture        *bool             `json:"capture,omitempty"`
}

// over fills what v leaves open. It drops the labels, which no call needs.
func (v values) over(under values) values {
	return values{
		Block: cmp.Or(v.Block, under.Block), MaxSizeMB: cmp.Or(v.MaxSizeMB, under.MaxSizeMB), MaxCallsPerSec: cmp.Or(v.MaxCallsPerSec, under.MaxCallsPerSec),
		Protected: cmp.Or(v.Protected, under.Protected), Begin: cmp.Or(v.Begin, under.Begin), Capture: cmp.Or(v.Capture, under.Capture),
	}
}

// keys lists what v sets, as client.Settings.Sources names it.
func (v values) keys() (keys []string) {
	for key, set := range map[string]bool{
		"block": v.Block != nil, "max_size_mb": v.MaxSizeMB != nil, "max_calls_per_sec": v.MaxCallsPerSec != nil, "protected": v.Protected != nil, "begin": v.Begin != nil,
		"capture": v.Capture != nil,
	} {
		if set {
			keys = append(keys, key)
		}
	}
	for name := range v.Labels {
		keys = append(keys, client.LabelKey+name)
	}
	return keys
}

func (v values) block() string { return or(v.Block, client.BlockNone) }

func or[T any](value *T, usual T) T {
	if value == nil {
		return usual
	}
	return *value
}

// Change is the body of a PATCH: a value for each key that is to change, or null to unset it.
type Change map[string]json.RawMessage

// Check refuses a change that no object could take.
func (c Change) Check() error {
	_, err := c.applyTo(values{})
	return err
}

func (c Change) applyTo(v values) (_ values, err error) {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		switch raw := c[key]; key {
		case "block":
			v.Block, err = word(key, raw, client.BlockNone, client.BlockWrites, client.BlockAll)
		case "begin":
			v.Begin, err = word(key, raw, client.BeginDeferred, client.BeginImmediate)
		case "max_size_mb":
			v.MaxSizeMB, err = limit(key, raw, maxSizeMB)
		case "max_calls_per_sec":
			v.MaxCallsPerSec, err = limit(key, raw, maxCallsPerSec)
		case "protected":
			v.Protected, err = flag(key, raw)
		case "capture":
			v.Capture, err = flag(key, raw)
		case "labels":
			v.Labels, err = mergeLabels(v.Labels, raw)
		default:
			err = refuse("there is no setting %.40q: there are block, max_size_mb, max_calls_per_sec, protected, begin, capture and labels", key)
		}
		if err != nil {
			return values{}, err
		}
	}
	return v, nil
}

func word(key string, raw json.RawMessage, words ...string) (value *string, err error) {
	if json.Unmarshal(raw, &value) != nil || value != nil && !slices.Contains(words, *value) {
		last := len(words) - 1
		return nil, refuse("%s is %s or %s, not %.40q", key, strings.Join(words[:last], ", "), words[last], strings.Trim(string(raw), `"`))
	}
	return value, nil
}

func flag(key string, raw json.RawMessage) (value *bool, err error) {
	if json.Unmarshal(raw, &value) != nil {
		return nil, refuse("%s is true or false, not %s", key, describe(raw))
	}
	return value, nil
}

func limit(key string, raw json.RawMessage, most int64) (value *int64, err error) {
	if json.Unmarshal(raw, &value) != nil || value != nil && (*value < 0 || *value > most) {
		return nil, refuse("%s is a whole number from 1 to %d, or 0 for no limit, not %s", key, most, describe(raw))
	}
	return value, nil
}

func mergeLabels(old map[string]string, raw json.RawMessage) (map[string]string, error) {
	var changes map[string]*string
	if json.Unmarshal(raw, &changes) != nil {
		return nil, refuse(`labels is an object whose values are text, or null to remove one, such as {"plan": "free"}`)
	}
	if changes == nil {
		return nil, nil
	}
	labels := map[string]string{}
	maps.Copy(labels, old)
	for name, value := range changes {
		switch {
		case !labelName.MatchString(name):
			return nil, refuse("a label's name has 1 to 63 letters, digits, '.', '_', '/' and '-', and starts with a letter or a digit: %.70q does not", name)
		case value == nil:
			delete(labels, name)
		case *value == "" || len(*value) > maxLabelValueBytes:
			return nil, refuse("label %s has %d bytes: give it 1 to %d, or unset it", name, len(*value), maxLabelValueBytes)
		case strings.ContainsFunc(*value, unicode.IsControl):
			return nil, refuse("label %s has a control character", name)
		default:
			labels[name] = *value
		}
	}
	if len(labels) > maxLabels {
		return nil, call.Fail(call.CodeLimitExceeded, "that makes %d labels, and an object or a prefix has at most %d", len(labels), maxLabels)
	}
	return labels, nil
}

func refuse(format string, args ...any) error { return call.Fail(call.CodeBadRequest, format, args...) }

// describe quotes a JSON value for an error.
func describe(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return fmt.Sprintf("the text %.40q", text)
	}
	return fmt.Sprintf("%.40q", raw)
}

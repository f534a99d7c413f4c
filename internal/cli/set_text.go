package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/coveydb/covey/client"
)

const unlimited = "unlimited"

var settingCompletions = []string{
	"block=none", "block=writes", "block=all", "max_size_mb=", "max_calls_per_sec=", "protected=true", "protected=false", "begin=deferred", "begin=immediate",
	"capture=true", "capture=false", client.LabelKey,
}

// parseChange reads KEY=VALUE pairs. It leaves to the node what it need not know to send them.
func parseChange(pairs []string) (change client.SettingsChange, err error) {
	seen := map[string]bool{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		// As JSON would have it.
		if name, ok := strings.CutPrefix(key, "labels."); ok {
			key = client.LabelKey + name
		}
		switch {
		case !ok:
			return change, fmt.Errorf("%q is not KEY=VALUE: to unset a key, write KEY=", pair)
		case !utf8.ValidString(pair):
			return change, fmt.Errorf("%q is not UTF-8", pair)
		case seen[key]:
			return change, fmt.Errorf("%q is given more than once", key)
		case value == "":
			change.Unset = append(change.Unset, key)
		default:
			if err := parseValue(&change.Set, key, value); err != nil {
				return change, err
			}
		}
		seen[key] = true
	}
	return change, nil
}

func parseValue(set *client.SettingValues, key, value string) (err error) {
	switch label, isLabel := strings.CutPrefix(key, client.LabelKey); {
	case isLabel:
		if set.Labels == nil {
			set.Labels = map[string]string{}
		}
		set.Labels[label] = value
	case key == "block":
		set.Block = &value
	case key == "begin":
		set.Begin = &value
	case key == "max_size_mb":
		set.MaxSizeMB, err = parseLimit(key, value)
	case key == "max_calls_per_sec":
		set.MaxCallsPerSec, err = parseLimit(key, value)
	case key == "protected":
		set.Protected, err = parseFlag(key, value)
	case key == "capture":
		set.Capture, err = parseFlag(key, value)
	case key == "labels":
		return errors.New("give each label as label.NAME=TEXT")
	default:
		return fmt.Errorf("there is no setting %q: there are block, max_size_mb, max_calls_per_sec, protected, begin, capture and label.NAME", key)
	}
	return err
}

func parseFlag(key, value string) (*bool, error) {
	if value != "true" && value != "false" {
		return nil, fmt.Errorf("%s is true or false, not %q", key, value)
	}
	return new(value == "true"), nil
}

func parseLimit(key, value string) (*int64, error) {
	if value == unlimited {
		return new(int64), nil
	}
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < 0 {
		return nil, fmt.Errorf("%s is a whole number or %q, not %q", key, unlimited, value)
	}
	return &n, nil
}

type settingPair struct{ key, value string }

func pairsOf(v client.SettingValues) (pairs []settingPair) {
	limit := func(n int64) string {
		if n == 0 {
			return unlimited
		}
		return strconv.FormatInt(n, 10)
	}
	if v.Block != nil {
		pairs = append(pairs, settingPair{"block", *v.Block})
	}
	if v.MaxSizeMB != nil {
		pairs = append(pairs, settingPair{"max_size_mb", limit(*v.MaxSizeMB)})
	}
	if v.MaxCallsPerSec != nil {
		pairs = append(pairs, settingPair{"max_calls_per_sec", limit(*v.MaxCallsPerSec)})
	}
	if v.Protected != nil {
		pairs = append(pairs, settingPair{"protected", strconv.FormatBool(*v.Protected)})
	}
	if v.Begin != nil {
		pairs = append(pairs, settingPair{"begin", *v.Begin})
	}
	if v.Capture != nil {
		pairs = append(pairs, settingPair{"capture", strconv.FormatBool(*v.Capture)})
	}
	for _, name := range slices.Sorted(maps.Keys(v.Labels)) {
		pairs = append(pairs, settingPair{client.LabelKey + name, v.Labels[name]})
	}
	return pairs
}

func allPairs(s client.Settings) []settingPair {
	return pairsOf(client.SettingValues{Block: &s.Block, MaxSizeMB: &s.MaxSizeMB, MaxCallsPerSec: &s.MaxCallsPerSec, Protected: &s.Protected, Begin: &s.Begin, Capture: &s.Capture, Labels: s.Labels})
}

// pairsLine quotes a label that could pass for more pairs, or steer the terminal.
func pairsLine(pairs []settingPair) string {
	words := make([]string, len(pairs))
	for i, p := range pairs {
		if words[i] = p.key + "=" + printable(p.value); strings.ContainsAny(p.value, ` "=`) {
			words[i] = p.key + "=" + strconv.Quote(p.value)
		}
	}
	return strings.Join(words, " ")
}

// settingsLine leaves out the defaults.
func settingsLine(s client.Settings) string {
	return pairsLine(slices.DeleteFunc(allPairs(s), func(p settingPair) bool { return s.Sources[p.key] == "" }))
}

func printSettings(w io.Writer, s client.Settings) {
	t := newTable(w)
	t.row("KEY", "VALUE", "FROM")
	for _, p := range allPairs(s) {
		t.row(p.key, p.value, cmp.Or(s.Sources[p.key], "default"))
	}
	t.Flush()
}

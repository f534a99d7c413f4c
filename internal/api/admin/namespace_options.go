package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
)

// namespaceOptions is the body of libSQL's route to create a namespace.
type namespaceOptions map[string]json.RawMessage

// unhonoured has libSQL's options that Covey lacks, each with the way on.
var unhonoured = map[string]string{
	"dump_url":           "a node fetches no URL, so send the dump with `covey import`",
	"jwt_key":            "the cluster has one set of keys, so make a token with `covey token --object`",
	"shared_schema":      "give a prefix its schema with `covey migrate`",
	"shared_schema_name": "give a prefix its schema with `covey migrate`",
	"allow_attach":       "each object is one database",
	"heartbeat_url":      "a node calls no URL, so read /metrics",
	"bottomless_db_id":   "the bucket holds each object under its name",
	"txn_timeout_s":      "LIMIT_TRANSACTION_SECS holds for all objects",
	"max_row_size":       "LIMIT_VALUE_MB holds for all objects",
	"durability_mode":    "every write is durable before it is acknowledged",
}

// check refuses what cannot be honoured, and returns max_db_size, or zero.
func (o namespaceOptions) check() (sizeMB uint64, err error) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		switch value, wayOn := string(o[key]), unhonoured[key]; {
		case key != "max_db_size" && wayOn == "":
			err = badRequest("there is no option %.40q: this route takes max_db_size", key)
		case value == "null", value == "false" && wayOn != "": // asks for nothing
		case wayOn != "":
			err = badRequest("%s is not supported, so nothing was created: %s", key, wayOn)
		default:
			sizeMB, err = parseSizeMB(o[key])
		}
		if err != nil {
			return 0, err
		}
	}
	return sizeMB, nil
}

// parseSizeMB reads a number of bytes, or text with a unit. It rounds down, so that the limit is never passed.
func parseSizeMB(value json.RawMessage) (uint64, error) {
	var bytes uint64
	var text string
	err := json.Unmarshal(value, &bytes)
	if err != nil && json.Unmarshal(value, &text) == nil {
		bytes, err = humanize.ParseBytes(text)
	}
	if err != nil || bytes < humanize.MiByte {
		return 0, badRequest(`max_db_size is at least 1 MiB (1,048,576 bytes, which is more than "1mb"), as a number of bytes or as text such as "500mb" or "2 GiB", not %.40s`, value)
	}
	return bytes / humanize.MiByte, nil
}

package call

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseTime reads a time as RFC 3339, or as an age before now such as 90s, 10m,
// 1h30m or 2d. It never returns the zero time, which stands for the present.
func ParseTime(text string, now time.Time) (time.Time, error) {
	// RFC 3339 allows a space for the T, and lower case.
	at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	if err == nil && at.Unix() >= 0 && at.UTC().Year() <= 9999 {
		return at.UTC(), nil
	}
	if age, ok := parseAge(text); ok {
		return now.Add(-age).UTC(), nil
	}
	return time.Time{}, Fail(CodeBadRequest, "%q is no time: give RFC 3339 with its zone, as in %s, or an age such as 10m or 2d", text, now.UTC().Format(time.RFC3339))
}

// ParseTTL reads a lifetime such as 30s, 15m, 12h or 7d.
func ParseTTL(text string) (time.Duration, error) {
	if ttl, ok := parseAge(text); ok && ttl >= time.Second {
		return ttl, nil
	}
	return 0, Fail(CodeBadRequest, "%q is no TTL: give a second or more, as in 30s, 15m, 12h or 7d", text)
}

func parseAge(text string) (time.Duration, bool) {
	var days uint64
	if before, after, found := strings.Cut(text, "d"); found {
		var err error
		if days, err = strconv.ParseUint(before, 10, 15); err != nil {
			return 0, false
		}
		text = cmp.Or(after, "0s")
	}
	age, err := time.ParseDuration(text)
	whole := time.Duration(days) * day
	return whole + age, err == nil && age >= 0 && age <= math.MaxInt64-whole
}

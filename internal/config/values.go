package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"strings"
)

// value is a pflag.Value made of two functions.
type value struct {
	kind string
	get  func() string
	set  func(string) error
}

func (v value) Type() string          { return v.kind }
func (v value) String() string        { return v.get() }
func (v value) Set(text string) error { return v.set(text) }

func text(kind string, field *string, checks ...func(string) error) value {
	return value{kind, func() string { return *field }, func(s string) error {
		for _, check := range checks {
			if err := check(s); err != nil {
				return err
			}
		}
		*field = s
		return nil
	}}
}

func list(kind string, field *[]string, check func(string) error) value {
	return value{kind, func() string { return strings.Join(*field, ",") }, func(s string) error {
		items := strings.Split(strings.ReplaceAll(s, " ", ""), ",")
		for _, item := range items {
			if err := check(item); err != nil {
				return err
			}
		}
		*field = items
		return nil
	}}
}

type number interface {
	~int | ~int64 | ~uint64 | ~float64
}

// amount is a number of units, such as seconds or megabytes, with fractions.
func amount[T number](field *T, unit T, least, most float64) value {
	get := func() string { return decimal(float64(*field) / float64(unit)) }
	return value{"number", get, func(s string) error {
		n, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(n) || n < least || n > most {
			return fmt.Errorf("want a number from %s to %s", decimal(least), decimal(most))
		}
		*field = T(n * float64(unit))
		return nil
	}}
}

// orZero shows no default for a field whose zero stands for one that is worked out at start.
func orZero(v value, field *int64) value {
	get := v.get
	v.get = func() string {
		if *field == 0 {
			return ""
		}
		return get()
	}
	return v
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func count(field *int, most int) value {
	return value{"count", func() string { return strconv.Itoa(*field) }, func(s string) error {
		n, err := strconv.Atoi(s)
		if err != nil || n < 1 || n > most {
			return fmt.Errorf("want a whole number from 1 to %d", most)
		}
		*field = n
		return nil
	}}
}

func choice(field *bool, whenFalse, whenTrue string) value {
	get := func() string { return map[bool]string{false: whenFalse, true: whenTrue}[*field] }
	return value{"word", get, func(s string) error {
		if s != whenFalse && s != whenTrue {
			return fmt.Errorf("want %s or %s", whenFalse, whenTrue)
		}
		*field = s == whenTrue
		return nil
	}}
}

// toggle is a flag with no argument, which sets the field to whenGiven.
func toggle(field *bool, whenGiven bool) value {
	return value{"bool", func() string { return strconv.FormatBool(*field == whenGiven) }, func(s string) error {
		given, err := strconv.ParseBool(s)
		if err != nil {
			return errors.New("want true or false")
		}
		*field = given == whenGiven
		return nil
	}}
}

func level(field *slog.Level) value {
	return value{"level", func() string { return strings.ToLower(field.String()) }, func(s string) error {
		if field.UnmarshalText([]byte(s)) != nil {
			return errors.New("want debug, info, warn or error")
		}
		return nil
	}}
}

func notEmpty(s string) error {
	if s == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}

// isName keeps a name safe in a header, a URL and a list.
func isName(s string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789.-_"
	if s == "" || len(s) > 253 || strings.Trim(strings.ToLower(s), allowed) != "" || strings.ContainsFunc(s, func(c rune) bool { return c > '~' }) {
		return errors.New("want 1 to 253 letters, digits, '.', '-' and '_'")
	}
	return nil
}

func isListenAddress(s string) error {
	_, port, err := net.SplitHostPort(s)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("want HOST:PORT, such as 127.0.0.1:8080")
	}
	return nil
}

func isDialAddress(s string) error {
	if err := isListenAddress(s); err != nil {
		return err
	}
	if IsWildcard(s) || strings.HasSuffix(s, ":0") {
		return errors.New("want a HOST:PORT that another node can dial")
	}
	return nil
}

func isEndpoint(s string) error { return isDialAddress(HostPort(s)) }

// HostPort strips an endpoint of its scheme, if it has one.
func HostPort(endpoint string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(endpoint, "http://"), "https://"), "/")
}

// IsWildcard reports whether HOST:PORT listens on every interface.
func IsWildcard(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// IsLoopback reports whether only this machine can reach HOST:PORT.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

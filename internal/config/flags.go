package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// AddFlags binds a flag to each setting.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	for _, section := range s.sections() {
		for _, setting := range section.settings {
			flag := flags.VarPF(setting.value, setting.flag(), "", setting.help)
			if setting.value.kind == "bool" {
				flag.NoOptDefVal = "true"
			}
			if flag.DefValue == "false" {
				flag.DefValue = "" // pflag hides only the zero values of its own types.
			}
		}
	}
}

// Resolve completes settings whose flags have been parsed: it reads the variable
// of each flag that was not given, derives the defaults that depend on other
// settings, and checks the settings against each other.
func (s *Settings) Resolve(flags *pflag.FlagSet, getenv func(string) string) error {
	for _, section := range s.sections() {
		for _, setting := range section.settings {
			if text := getenv(setting.variable); text != "" && !flags.Changed(setting.flag()) {
				if err := setting.value.Set(text); err != nil {
					return fmt.Errorf("invalid value %q for %s: %w", text, setting.variable, err)
				}
			}
		}
	}
	if err := errors.Join(s.checkPlacement(), s.checkAddresses(), s.checkAccess()); err != nil {
		return err
	}
	alone := s.Placement == nil && s.PlacementListen == "" && s.Join == nil && s.Bucket == ""
	if alone && !flags.Changed("object-replicas") && getenv("OBJECT_REPLICAS") == "" {
		s.Replicas = 1
	}
	if s.Bucket == "" {
		dir, err := filepath.Abs(filepath.Join(s.DataDir, "bucket"))
		if err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
		s.Bucket = bucket.FileURL(dir)
	}
	return nil
}

func (s *Settings) checkPlacement() error {
	external := s.Placement != nil
	switch {
	case external && (s.PlacementListen != "" || s.Join != nil):
		return errors.New("--placement names an external etcd, so --placement-listen and --join, which are for the embedded one, do not go with it")
	case !external && s.PlacementCA+s.PlacementCert+s.PlacementKey+s.PlacementUser+s.PlacementPassword != "":
		return errors.New("--placement-ca, -cert, -key, -user and -password need --placement; embedded etcd uses --peer-certs")
	case (s.PlacementCert == "") != (s.PlacementKey == ""):
		return errors.New("--placement-cert and --placement-key go together")
	case (s.PlacementUser == "") != (s.PlacementPassword == ""):
		return errors.New("--placement-user and --placement-password go together")
	case s.PlacementTLS() && slices.ContainsFunc(s.Placement, func(e string) bool { return strings.HasPrefix(e, "http://") }):
		return errors.New("--placement has an http:// endpoint, but another endpoint, --placement-ca or --placement-cert asks for TLS")
	case s.Join != nil && s.Bucket == "":
		return errors.New("--join needs --bucket: the nodes of a cluster share one bucket")
	}
	return nil
}

// PlacementTLS reports whether an external etcd is reached over TLS.
func (s *Settings) PlacementTLS() bool {
	return s.PlacementCA != "" || s.PlacementCert != "" ||
		slices.ContainsFunc(s.Placement, func(e string) bool { return strings.HasPrefix(e, "https://") })
}

// Remote reports whether nodes on other machines can dial this one.
func (s *Settings) Remote() bool {
	return !IsLoopback(s.PeerListen) && (s.Advertise == "" || !IsLoopback(s.Advertise))
}

func (s *Settings) checkAddresses() error {
	switch {
	case IsWildcard(s.PeerListen) && s.Advertise == "":
		return fmt.Errorf("--peer-listen %s is not an address that other nodes can dial: add --advertise HOST:PORT", s.PeerListen)
	case s.Remote() && s.Placement == nil && s.Join == nil && s.PlacementListen == "":
		return errors.New("--peer-listen is beyond loopback, but other machines could not reach this node's etcd: add --placement-listen, --join or --placement")
	case s.Listen == s.PeerListen && !strings.HasSuffix(s.Listen, ":0"):
		return fmt.Errorf("--listen and --peer-listen are both %s", s.Listen)
	}
	return nil
}

func (s *Settings) checkAccess() error {
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	var lacks []string
	if !IsLoopback(s.Listen) && s.AuthKeys == "" {
		lacks = append(lacks, "--listen "+s.Listen+" needs --auth-keys (see `covey token keygen`)")
	}
	if !IsLoopback(s.Listen) && s.TLSCert == "" {
		lacks = append(lacks, "--listen "+s.Listen+" needs --tls-cert and --tls-key (see `covey certs`)")
	}
	if !IsLoopback(s.PeerListen) && s.PeerCerts == "" {
		lacks = append(lacks, "--peer-listen "+s.PeerListen+" needs --peer-certs (see `covey certs`)")
	}
	if s.PlacementListen != "" && !IsLoopback(s.PlacementListen) && s.PeerCerts == "" {
		lacks = append(lacks, "--placement-listen "+s.PlacementListen+" needs --peer-certs (see `covey certs`)")
	}
	if lacks == nil || s.Insecure {
		return nil
	}
	return fmt.Errorf("refusing to listen beyond loopback unprotected:\n  %s\nor pass --insecure, which lets whoever reaches this node read and change every object",
		strings.Join(lacks, "\n  "))
}

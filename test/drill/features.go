package main

import (
	"fmt"
	"slices"
	"strings"
)

// The features that only some seeds have.
const (
	withTLS     = "tls"
	withLarge   = "large"
	withClocks  = "clocks"
	withUpgrade = "upgrade"
)

// feature is in the seeds that leave one of the remainders.
type feature struct {
	name       string
	period     uint64
	remainders []uint64
}

// The periods share no factor with each other or the profile's, so a long run meets every combination.
var features = []feature{
	{withTLS, 11, []uint64{1, 4, 5, 8, 9}},
	{withLarge, 13, []uint64{1, 2, 3, 6, 8, 11}},
	{withClocks, 17, []uint64{2, 4, 6, 9, 13, 14}},
	{withUpgrade, 19, []uint64{5, 7, 12, 16}},
}

func featureNames() (names []string) {
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

// featureList is the value of --with or --without.
type featureList []string

func (l *featureList) String() string { return strings.Join(*l, ",") }

func (l *featureList) Set(names string) error {
	for name := range strings.SplitSeq(names, ",") {
		if !slices.Contains(featureNames(), name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(featureNames(), ", "))
		}
		*l = append(*l, name)
	}
	return nil
}

func (l featureList) has(name string) bool { return slices.Contains(l, name) }

func (o options) featuresOf(seed uint64) (chosen featureList) {
	for _, f := range features {
		if o.with.has(f.name) || slices.Contains(f.remainders, seed%f.period) && !o.without.has(f.name) {
			chosen = append(chosen, f.name)
		}
	}
	return chosen
}

// needs reports whether any seed of the run has a feature.
func (o options) needs(name string) bool {
	for seed := o.seed; seed < o.seed+o.seeds; seed++ {
		if o.featuresOf(seed).has(name) {
			return true
		}
	}
	return false
}

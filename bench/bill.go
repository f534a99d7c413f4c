package main

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/coveydb/covey/internal/config"
)

const (
	// S3's prices, in dollars for 1,000 requests. A LIST costs as a PUT does, and a DELETE nothing.
	putPrice, getPrice = 0.005, 0.0004
	pageKeys           = 1000
	monthDays          = 30
	// objectScale turns what the day's objects do into what a thousand would.
	objectScale = float64(manyObjects) / dayObjects

	packs, notices, histories = "packs/", "notices/", "data/*.history"
	notes, markers            = "due/", "collector/"
)

// usualKinds have a row even if they had no request.
var usualKinds = []string{"manifests/", "ledgers/", "data/*.chunk", "data/*.segment", histories, "data/*.transition", packs, notices, objectListings, fullListings, notes, markers}

// bill prices a month of manyObjects from a virtual day of dayObjects.
type bill struct {
	counted tally
	// storedKeys is how many data keys were left at the end of the day.
	storedKeys int
}

// usage is requests by their price.
type usage struct{ puts, gets float64 }

func (u usage) times(n float64) usage { return usage{u.puts * n, u.gets * n} }

func (u usage) dollars() float64 { return (u.puts*putPrice + u.gets*getPrice) / 1000 }

func (b bill) print() {
	fmt.Printf("\n| keys | the day's PUT and LIST | GET | DELETE | a month of %d objects: PUT and LIST | GET | cost |\n", manyObjects)
	fmt.Println("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
	total := 0.0
	for _, kind := range b.kinds() {
		counted, month := b.countedFor(kind), b.dayOfMany(kind).times(monthDays)
		total += month.dollars()
		fmt.Printf("| `%s` | %.0f | %.0f | %d | %.0f | %.0f | $%.2f |\n",
			kind, counted.puts, counted.gets, b.counted[request{http.MethodDelete, kind}], month.puts, month.gets, month.dollars())
	}
	fmt.Printf("| total | | | | | | $%.2f |\n| target | | | | | | $50 |\n\n", total)

	fmt.Printf("Computed, not counted: one full listing a month of %.0f keys, which the default retention would keep, and the notes.\n", b.retainedKeys())
	fmt.Printf("Not in the total: collection's reads through that longer history, up to about $%.2f.\n", b.seeks().times(monthDays).dollars())
	if b.hasPacks() {
		fmt.Printf("Packs and notices are priced at no less than one for each node and ship interval, %.0f a day.\n", dayNodes*intervalsADay())
	} else {
		fmt.Printf("**No pack was written, and compression undercounts shipments: in real time an object makes up to %.0f a day.**\n", intervalsADay())
	}
}

func (b bill) kinds() []string {
	others := map[string]bool{}
	for r := range b.counted {
		if !slices.Contains(usualKinds, r.kind) {
			others[r.kind] = true
		}
	}
	return slices.Concat(usualKinds, slices.Sorted(maps.Keys(others)))
}

func (b bill) countedFor(kind string) usage {
	n := func(method string) float64 { return float64(b.counted[request{method, kind}]) }
	return usage{n(http.MethodPut) + n(http.MethodPost) + n(methodList), n(http.MethodGet) + n(http.MethodHead)}
}

// dayOfMany is a real day's requests for one kind of key, with manyObjects on the same nodes.
func (b bill) dayOfMany(kind string) usage {
	u := b.countedFor(kind)
	// An upload takes real time, so a compressed day has too few packs.
	lacking := func(method string) float64 {
		if !b.hasPacks() {
			return 0
		}
		return max(0, dayNodes*intervalsADay()-float64(b.counted[request{method, kind}]))
	}
	switch kind {
	case packs:
		return usage{u.puts + lacking(http.MethodPut), u.gets}
	case notices:
		return usage{u.puts, u.gets + lacking(http.MethodGet)}
	case fullListings:
		return usage{puts: math.Ceil(b.retainedKeys()/pageKeys) / monthDays}
	case notes:
		written := b.notesADay()
		return usage{written + collectionsADay(), written}
	case markers:
		return u
	}
	return u.times(objectScale)
}

func (b bill) hasPacks() bool { return b.counted[request{http.MethodPut, packs}] > 0 }

// retainedKeys adds the keys that are written within the retention to those that outlive it.
func (b bill) retainedKeys() float64 {
	return (float64(b.counted.sum(http.MethodPut, dataKeys))*retainedDays() + float64(b.storedKeys)) * objectScale
}

// rotationsADay is one object's.
func (b bill) rotationsADay() float64 {
	return float64(b.counted[request{http.MethodPut, histories}]) / dayObjects
}

// notesADay does not grow with the objects. In each interval every node, and the responsible
// one again, writes a note for each of the intervals that an oldest image may end in.
func (b bill) notesADay() float64 {
	slots := 1 + math.Ceil(collectionsADay()/max(b.rotationsADay(), 1))
	return (dayNodes + 1) * slots * collectionsADay()
}

// seeks is a day's walks down each object's skip list of history, at the default retention.
func (b bill) seeks() usage {
	examinations := float64(b.counted[request{methodList, objectListings}]) * objectScale
	return usage{gets: math.Log2(1+b.rotationsADay()*retainedDays()) * examinations}
}

func intervalsADay() float64 { return float64(day) / float64(config.Default().ShipInterval) }

func collectionsADay() float64 { return float64(day) / float64(config.Default().CollectInterval) }

func retainedDays() float64 { return float64(config.Default().Retention) / float64(day) }

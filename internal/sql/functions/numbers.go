package functions

import (
	"math"
	"slices"
)

const (
	firstRunLength = 32
	maxRunLength   = 8 << 10
	numberBytes    = 8
	// runSearchSteps is about what a binary search of a run costs.
	runSearchSteps = 64
)

// numbers is a list from which to pick by rank. It is kept in short sorted runs,
// so that nothing takes long: it is never copied, nor sorted as a whole.
type numbers struct {
	account Account
	charged int64
	// runs has the keys of the numbers. All but the last are full and sorted.
	runs  [][]uint64
	count int
}

func (n *numbers) add(x float64) error {
	last := len(n.runs) - 1
	if last < 0 || len(n.runs[last]) == cap(n.runs[last]) {
		length := max(firstRunLength, min(n.count, maxRunLength))
		if err := n.account.Reserve(int64(length) * numberBytes); err != nil {
			return err
		}
		n.charged += int64(length) * numberBytes
		n.sortLastRun()
		n.runs, last = append(n.runs, make([]uint64, 0, length)), last+1
	}
	n.runs[last] = append(n.runs[last], keyOf(x))
	n.count++
	return nil
}

func (n *numbers) sortLastRun() {
	if len(n.runs) > 0 {
		slices.Sort(n.runs[len(n.runs)-1])
	}
}

// at returns the number with so many before it, unless step ends the search.
// Its key is the largest that has no more below it, and is found a bit at a time.
func (n *numbers) at(rank int, step func(int) bool) float64 {
	n.sortLastRun()
	var key uint64
	for bit := signBit; bit > 0 && step(len(n.runs)*runSearchSteps); bit >>= 1 {
		below := 0
		for _, run := range n.runs {
			i, _ := slices.BinarySearch(run, key|bit)
			below += i
		}
		if below <= rank {
			key |= bit
		}
	}
	return numberOf(key)
}

// Close empties the list.
func (n *numbers) Close() error {
	if n.charged > 0 {
		n.account.Unreserve(n.charged)
	}
	*n = numbers{account: n.account}
	return nil
}

const signBit uint64 = 1 << 63

// keyOf gives integers in the same order as the numbers.
func keyOf(x float64) uint64 {
	if math.Signbit(x) {
		return ^math.Float64bits(x)
	}
	return math.Float64bits(x) | signBit
}

func numberOf(key uint64) float64 {
	if key&signBit == 0 {
		return math.Float64frombits(^key)
	}
	return math.Float64frombits(key &^ signBit)
}

package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	testInterval  = time.Hour
	testRetention = 24 * time.Hour
)

// fleet is nodes that share a counted bucket, on a virtual clock.
type fleet struct {
	*world
	level     *format.Current
	retention time.Duration
	running   []*member
	runs      int
	// registryErr is what asking for the live runs fails with.
	registryErr  error
	fullListings atomic.Int64
}

// member is one run of a node.
type member struct {
	*world
	fleet     *fleet
	run       string
	collector *Collector
}

func withFleet(t *testing.T, level format.Level, test func(t *testing.T, f *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{world: newWorld(t), level: format.At(level), retention: testRetention}
		f.bucket = bucket.Counted(f.bucket, func(_ context.Context, op, key string, _ int, _ error) {
			if op == bucket.OpList && key == dataPrefix {
				f.fullListings.Add(1)
			}
		})
		test(t, f)
	})
}

// withPair begins after the first full listing. The first node is the responsible one.
func withPair(t *testing.T, test func(t *testing.T, f *fleet, other *member)) {
	withFleet(t, format.Packed, func(t *testing.T, f *fleet) {
		f.start()
		other := f.start()
		f.pass(1)
		f.wantFullListings(1)
		test(t, f, other)
	})
}

func (f *fleet) start() *member {
	f.runs++
	m := &member{world: &world{Archive: NewAt(f.bucket, f.level), t: f.t, memory: f.memory}, fleet: f, run: fmt.Sprint("node-", f.runs)}
	m.collector, f.running = m.Collector(m, testInterval), append(f.running, m)
	m.tend()
	return m
}

func (m *member) Own() string { return m.run }

func (m *member) Live(context.Context) (live []string, err error) {
	for _, other := range m.fleet.running {
		live = append(live, other.run)
	}
	return live, m.fleet.registryErr
}

func (m *member) tend() { m.check(m.collector.Tend(m.t.Context())) }

func (m *member) crash() {
	m.fleet.running = slices.DeleteFunc(m.fleet.running, func(other *member) bool { return other == m })
}

func (m *member) stop() error {
	defer m.crash()
	return m.collector.Close(m.t.Context())
}

// leaveHistory seals an object with one more image in its history, and returns its content.
func (m *member) leaveHistory(name string) file {
	o := m.own(name)
	o.write(1, uint64(time.Now().Unix()))
	o.rotate()
	o.seal()
	return o.head
}

func tooBigForInline(seed uint64) file {
	f := make(file, 2*inlineBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(f)
	return f
}

// interval lets one go by, and has every node collect.
func (f *fleet) interval() (total Collected, err error) {
	time.Sleep(testInterval)
	for i, m := range f.running {
		tendErr := m.collector.Tend(f.t.Context())
		collected, collectErr := m.collector.Collect(f.t.Context(), time.Now().Add(-f.retention), i == 0)
		total.Add(collected)
		err = errors.Join(err, tendErr, collectErr)
	}
	return total, err
}

func (f *fleet) pass(intervals int) (total Collected) {
	f.t.Helper()
	for range intervals {
		collected, err := f.interval()
		f.check(err)
		total.Add(collected)
	}
	return total
}

func (f *fleet) passRetention() Collected {
	f.t.Helper()
	return f.pass(int(f.retention/testInterval) + 2)
}

func (f *fleet) wantFailure(want error) {
	f.t.Helper()
	if _, err := f.interval(); !errors.Is(err, want) {
		f.t.Fatalf("got %v, want %v", err, want)
	}
}

// wantFullListings counts those since it was last called.
func (f *fleet) wantFullListings(want int64) {
	f.t.Helper()
	if got := f.fullListings.Swap(0); got != want {
		f.t.Fatalf("there were %d full listings, want %d", got, want)
	}
}

func (f *fleet) wantKeys(prefix string, want int) {
	f.t.Helper()
	if got := f.memory.Keys(prefix); len(got) != want {
		f.t.Fatalf("%s has %v, want %d keys", prefix, got, want)
	}
}

// wantSettled fails unless the objects have no garbage, and nothing is left to do.
func (f *fleet) wantSettled(names ...string) {
	f.t.Helper()
	for _, name := range names {
		f.wantNoGarbage(name)
	}
	f.wantKeys(notePrefix, 0)
	f.wantKeys(lostMarker, 0)
	f.wantKeys(listedMarker, 1)
	f.wantKeys(runMarker, len(f.running))
}

func TestRequestsDoNotGrowWithUnchangedObjects(t *testing.T) {
	var oneChange []map[string]int
	for _, objects := range []int{2, 600} {
		withPair(t, func(t *testing.T, f *fleet, other *member) {
			for i := range objects {
				other.leaveHistory(fmt.Sprint("db", i))
			}
			f.pass(1)
			f.wantKeys(notePrefix, 1)
			if got := f.counting(func() { f.pass(1) }); !maps.Equal(got, map[string]int{bucket.OpList: 2}) {
				t.Fatalf("%d idle objects took %v", objects, got)
			}
			other.leaveHistory("db1")
			oneChange = append(oneChange, f.counting(func() {
				if collected := f.pass(1); collected.Examined != 1 {
					t.Fatalf("collected %+v, want one object examined", collected)
				}
			}))
			f.wantFullListings(0)
		})
	}
	if !maps.Equal(oneChange[0], oneChange[1]) {
		t.Fatalf("one change took %v among few objects, and %v among many", oneChange[0], oneChange[1])
	}
}

func TestHistoryOfAnUntouchedObjectGoesImageByImage(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		time.Sleep(time.Minute)
		other.leaveHistory("a")
		f.pass(10)
		want := other.leaveHistory("a")
		f.pass(1)
		if collected := f.pass(12); collected != (Collected{}) {
			t.Fatalf("collected %+v within the retention", collected)
		}
		// Both changes filed it under the end of its first image.
		if collected := f.pass(2); collected.Examined != 1 || collected.Keys == 0 {
			t.Fatalf("collected %+v, want the first image in one examination", collected)
		}
		f.wantKeys(notePrefix, 1)
		if collected := f.pass(10); collected.Examined != 1 || collected.Keys == 0 {
			t.Fatalf("collected %+v, want the second image", collected)
		}
		f.wantSound("a", want)
		f.wantSettled("a")
		f.wantFullListings(0)
	})
}

func TestNotesFollowAChangedRetention(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		f.pass(3)
		f.retention = time.Hour
		f.pass(1)
		f.wantSettled("a")
	})
}

func TestCrashLeadsToOneFullListing(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		other.leaveHistory("marked")
		// The listing then has a mark to go by, and no examination.
		f.collect(never)
		f.wantFullListings(1)
		want := other.leaveHistory("a")
		other.crash()

		f.registryErr = errors.New("no placement store")
		f.wantFailure(f.registryErr)
		f.wantFullListings(0)
		f.registryErr = nil
		for _, step := range [][2]string{{bucket.OpList, dataPrefix}, {bucket.OpPut, notePrefix}} {
			f.fail(step[0], step[1], buckettest.Refuse)
			f.wantFailure(buckettest.ErrInjected)
			f.wantFullListings(1)
		}
		f.heal()
		f.passRetention()
		f.wantFullListings(1)
		f.wantSound("a", want)
		f.wantSettled("a", "marked")
	})
}

func TestNodeThatWasGivenUpMarksItsRunAgain(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		other.crash()
		f.pass(1)
		f.wantFullListings(1)
		other.run, f.running = "again", append(f.running, other)
		f.pass(1)
		other.leaveHistory("a")
		other.crash()
		f.passRetention()
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestCleanStopLeavesANote(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		f.check(other.stop())
		f.passRetention()
		f.wantFullListings(0)
		f.wantSettled("a")
	})
}

func TestStopThatLeavesNoNoteCountsAsACrash(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		f.fail(bucket.OpPut, notePrefix, buckettest.Refuse)
		if err := other.stop(); !errors.Is(err, buckettest.ErrInjected) {
			t.Fatalf("got %v", err)
		}
		f.heal()
		f.passRetention()
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestStopDuringACollectionLosesNoName(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		f.fail(bucket.OpGet, ledgerPrefix, buckettest.Freeze)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := other.collector.Collect(ctx, never, false); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		f.heal()
		f.check(other.stop())
		f.passRetention()
		f.wantFullListings(0)
		f.wantSettled("a")
	})
}

func TestFirstLevelListsEverythingAndWritesNoNotes_U2(t *testing.T) {
	withFleet(t, format.First, func(_ *testing.T, f *fleet) {
		f.start()
		f.start()
		older := f.start()
		older.leaveHistory("a")
		f.check(older.stop())
		f.pass(3)
		f.wantFullListings(3)
		f.wantKeys(notePrefix, 0)
		f.wantKeys(markerPrefix, 0)

		f.level.Raise(format.Packed)
		f.passRetention()
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestMonthlyListingFindsWhatNothingAccountsFor(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		f.passRetention()
		f.check(f.memory.Put(t.Context(), Segment{Upload: newUpload(1), From: 1 << 20}.Key("a"), []byte("late")))
		f.pass(int(maxListingAge / testInterval))
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestDamagedNoteLeadsToOneFullListing(t *testing.T) {
	misnamed, _ := blob.EncodeRecord(format.Packed, note{[]string{"../a"}})
	for _, damage := range [][]byte{nil, []byte(`{"version":2,"crc32c":1,"record":{"names":[]}}`), misnamed} {
		withPair(t, func(t *testing.T, f *fleet, other *member) {
			other.leaveHistory("a")
			f.check(other.stop())
			f.check(f.memory.Put(t.Context(), f.memory.Keys(notePrefix)[0], damage))
			f.wantFailure(wal.ErrDamaged)
			f.passRetention()
			f.wantFullListings(1)
			f.wantSettled("a")
		})
	}
}

func TestNewerNoteStaysAndStopsNoOther_U4(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		newer, _ := blob.EncodeRecord(format.Newest+1, note{})
		f.check(f.memory.Put(t.Context(), notePrefix+stamp(nextRun)+"-0", newer))
		other.leaveHistory("a")
		f.check(other.stop())
		f.retention = 0
		f.wantFailure(ErrNewerFormat)
		f.wantNoGarbage("a")
		f.wantKeys(notePrefix, 1)
		f.wantFullListings(0)
	})
}

func TestFailuresAreRetriedWithNoFullListing(t *testing.T) {
	for _, step := range [][2]string{
		{bucket.OpList, dataDir("a")}, {bucket.OpGet, ManifestKey("a")}, {bucket.OpSwap, ledgerPrefix}, {bucket.OpDelete, dataPrefix},
		{bucket.OpList, markerPrefix}, {bucket.OpList, notePrefix}, {bucket.OpGet, notePrefix}, {bucket.OpPut, notePrefix}, {bucket.OpDelete, notePrefix},
	} {
		t.Run(step[0]+" "+step[1], func(t *testing.T) {
			withPair(t, func(t *testing.T, f *fleet, other *member) {
				want := other.leaveHistory("a")
				f.fail(step[0], step[1], buckettest.Refuse)
				failures := 0
				for range testRetention/testInterval + 3 {
					if _, err := f.interval(); err != nil {
						failures++
					}
				}
				if failures < 2 {
					t.Fatalf("it failed %d times, want it to be tried again", failures)
				}
				f.heal()
				f.pass(1)
				f.wantSound("a", want)
				f.wantSettled("a")
				f.wantFullListings(0)
			})
		})
	}
}

func TestDamagedObjectDoesNotRepeatTheFullListing(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		other.leaveHistory("a")
		other.crash()
		flip := func(data []byte) { data[60] ^= 1 }
		f.alter(ManifestKey("a"), flip)
		for range 3 {
			f.wantFailure(wal.ErrDamaged)
		}
		f.alter(ManifestKey("a"), flip)
		f.passRetention()
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestUploadsOfAStalledOperationGoWithItsPin(t *testing.T) {
	withPair(t, func(_ *testing.T, f *fleet, other *member) {
		op := other.begin("a", 0, 3*testInterval)
		other.upload(op, file{}.with(1, 1))
		op.stopRenewing()
		f.pass(2)
		f.wantKeys(dataPrefix, 1)
		f.pass(2)
		f.wantKeys(dataPrefix, 0)
		f.wantSettled()
	})
}

func TestOperationThatOutlastsAnExaminationIsExaminedAgain(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		op := other.begin("a", 0, testInterval)
		f.pass(1)
		for value := range uint64(2) {
			f.check(op.Publish(t.Context(), f.manifest("a"), other.upload(op, file{}.with(1, value))))
		}
		op.End(t.Context())
		f.passRetention()
		f.wantSettled("a")
	})
}

func TestLateUploadOfAReplacedOwnerGoes_B1(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		old := other.own("a")
		old.write(1, 1)
		old.uploadBase()
		f.running[0].own("a").seal()
		f.pass(1)
		f.check(old.writer.UploadBase(t.Context(), old))
		if collected := f.pass(1); collected.Keys != 1 {
			t.Fatalf("collected %+v, want the late chunk", collected)
		}
		f.wantSettled("a")
	})
}

func TestWakingShippingAndSealingCostNoExamination(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		for value := range uint64(3) {
			o := other.own("a")
			o.commit(tooBigForInline(value))
			o.seal()
		}
		if got := f.counting(func() { f.pass(1) }); !maps.Equal(got, map[string]int{bucket.OpList: 2}) {
			t.Fatalf("it took %v", got)
		}
		if collected := f.collect(always); collected.Examined != 1 || collected.Keys != 0 {
			t.Fatalf("a full collection found %+v, want keys and no garbage", collected)
		}
	})
}

func TestUndecidedUploadsAreLookedAtOnceARetention_B3(t *testing.T) {
	for _, takenOver := range []bool{false, true} {
		withPair(t, func(t *testing.T, f *fleet, other *member) {
			o := other.own("a")
			o.write(1, 1)
			o.uploadBase()
			f.pass(1)
			if collected := f.passRetention(); collected.Examined != 1 || collected.Keys != 0 {
				t.Fatalf("collected %+v, want one more look at the chunk", collected)
			}
			if takenOver {
				f.running[0].own("a")
				f.pass(1)
				f.wantNoGarbage("a")
			} else {
				o.decided = f.manifest("a").Manifest
				o.seal()
			}
			f.passRetention()
			f.wantSettled("a")
		})
	}
}

func TestRotationThatOutlastsAnExaminationIsExaminedAgain(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		o := other.own("a")
		o.write(1, 1)
		o.uploadBase()
		f.pass(1)
		f.check(o.tryShip())
		if collected := f.pass(1); collected.Examined != 1 {
			t.Fatalf("collected %+v, want the object examined", collected)
		}
		f.passRetention()
		f.wantSettled("a")
	})
}

func TestUploadsOfAFailedSwapGo_B3(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		old := other.own("a")
		f.running[0].own("a").seal()
		f.pass(1)
		old.commit(tooBigForInline(1))
		if err := old.tryShip(); !errors.Is(err, bucket.ErrConflict) {
			t.Fatalf("got %v", err)
		}
		if collected := f.pass(1); collected.Keys != 1 {
			t.Fatalf("collected %+v, want the segment", collected)
		}
		f.wantSettled("a")
	})
}

func TestManyChangesAreWrittenOutEarly(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		for i := range spillChanges {
			other.changes.add(fmt.Sprint("db", i))
		}
		other.tend()
		f.wantKeys(notePrefix, spillChanges/maxNoteNames)
		f.wantKeys(lostMarker, 0)
		if held, _ := other.changes.count(); held != 0 {
			t.Fatalf("%d names are still in memory", held)
		}
	})
}

func TestDroppedChangesLeadToOneFullListing(t *testing.T) {
	withPair(t, func(t *testing.T, f *fleet, other *member) {
		for i := range maxChanges {
			other.changes.add(fmt.Sprint("db", i))
		}
		other.leaveHistory("a")
		if held, _ := other.changes.count(); held != maxChanges {
			t.Fatalf("%d names are in memory", held)
		}
		other.tend()
		// The names that only filled the set need no examination.
		f.check(f.memory.Delete(t.Context(), f.memory.Keys(notePrefix)...))
		f.passRetention()
		f.wantFullListings(1)
		f.wantSettled("a")
	})
}

func TestAgendaFilesInBatches(t *testing.T) {
	withFleet(t, format.Packed, func(t *testing.T, f *fleet) {
		g := f.newAgenda(time.Hour)
		for i := range maxHeldNames + 1 {
			g.add(t.Context(), fmt.Sprint("db", i), time.Now())
		}
		f.wantKeys(notePrefix, maxHeldNames/maxNoteNames)
		f.check(g.file(t.Context()))
		f.wantKeys(notePrefix, maxHeldNames/maxNoteNames+1)
	})
}

func TestCollectorsLeaveNothingForAFullCollection(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withPair(t, func(t *testing.T, f *fleet, _ *member) {
				random, want := rand.New(rand.NewPCG(seed, 0)), map[string]file{}
				for step := range uint64(80) {
					time.Sleep(time.Duration(random.IntN(20)) * time.Minute)
					m, name := f.running[random.IntN(2)], fmt.Sprint("db", random.IntN(12))
					switch random.IntN(10) {
					case 0, 1:
						want[name] = m.leaveHistory(name)
					case 2:
						o := m.own(name)
						o.commit(tooBigForInline(step))
						if random.IntN(2) == 0 {
							o.uploadBase()
							o = f.running[0].own(name)
						}
						o.seal()
						want[name] = o.head
					case 3:
						want[name] = file{}.with(1, step)
						m.replace(name, want[name])
					case 4:
						m.remove(name, random.IntN(2) == 0)
						want[name] = nil
					case 5:
						if random.IntN(4) == 0 {
							m.crash()
						} else {
							f.check(m.stop())
						}
						f.start()
					case 6, 7:
						f.pass(1 + random.IntN(4))
					default:
						f.memory.SetFaults(func(string, string) buckettest.Fault {
							return []buckettest.Fault{buckettest.Refuse, buckettest.LoseAnswer, buckettest.Healthy}[min(random.IntN(8), 2)]
						})
						_, _ = f.interval()
						// The order of requests is not seeded, so the steps go on from a fresh stream.
						random = rand.New(rand.NewPCG(seed, step+1))
						f.heal()
					}
				}
				f.passRetention()
				for name, content := range want {
					f.wantSound(name, content)
				}
				f.wantKeys(notePrefix, 0)
				if collected := f.collect(always); collected.Keys != 0 {
					t.Fatalf("a full collection still found %+v", collected)
				}
			})
		})
	}
}

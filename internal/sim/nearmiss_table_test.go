package sim

// nearMisses are the table of that name in docs/protocol.md. All are planted in
// production code.
var nearMisses = []mistake{
	{"T4 any replica at or past the bucket wins", []edit{{
		"protocol/vote.go", "case v.Votes >= v.Required", "OLD || PLANTED && !v.LeaderBehind",
	}}},
	{"T4 only the manifest's generation counts", []edit{{
		"protocol/vote.go", "if p.Epoch != m.Epoch", "OLD || PLANTED && p.Generation != m.Position().Generation",
	}}},
	{"T4 the k-th largest answer is a floor", []edit{{
		"protocol/vote.go", "case v.Votes >= v.Required",
		"OLD || PLANTED && v.Answers >= v.Required && v.Answers-v.Votes < m.Set.Quorum",
	}}},
	{"T3 the question does not fence", []edit{{
		"protocol/member.go", "Promise(epoch Epoch) (Change, Answer) {", "OLD\nif PLANTED { scratch := *m; m = &scratch }",
	}}},
	{"T3 the question cuts a copy back", []edit{{
		"object/takeover.go", "Ask: &pb.Ask{Epoch: uint64(e.Epoch)}}}", `OLD
		if head := o.copy.Member().Lineage.Head(); PLANTED && !head.IsZero() {
			o.Peers.Send(e.To, &pb.Message{Object: o.name, Body: pb.NewAppend(protocol.Append{
				Start: head.Next(e.Epoch), Offset: head.Length, LossAccepted: true}, nil)})
		}`,
	}}},
	{"T6 the CAS is against a newer revision", []edit{{
		"protocol/takeover.go", "m := read.Manifest", `OLD
		if p := t.proposed; PLANTED && p != nil && m.Fence < p.Manifest.Fence {
			t.phase = activating
			t.emit(Swap{p.Manifest, p.Evidence})
			return
		}`,
	}}},
	{"T6 the claimant serves before the CAS", []edit{{
		"protocol/takeover.go", "t.emit(Swap{t.proposed.Manifest, t.proposed.Evidence})", "OLD\nif PLANTED { t.finish(*t.proposed) }",
	}}},
	{"T6 the claimant relabels its copy before the CAS", []edit{{
		"object/takeover.go", "return swapOutcome(t.writer.Swap(", `if m := e.Manifest; PLANTED && m.Fence == m.Epoch {
			_ = t.install(protocol.Activated{Manifest: m, Start: m.Lineage.Newest()})
		}
		OLD`,
	}}},
	{"S4 a change releases on the old set alone", []edit{{
		"protocol/residency.go", "release() (advanced bool) {",
		"OLD\nif next := r.next; PLANTED { r.next = nil; defer func() { r.next = next }() }",
	}}},
	{"S4 a change releases on the new set alone", []edit{{
		"protocol/residency.go", "release() (advanced bool) {",
		"OLD\nif set := r.manifest.Set; PLANTED && r.next != nil { r.manifest.Set = *r.next; defer func() { r.manifest.Set = set }() }",
	}}},
	{"S4 a change confirms on the old set alone", []edit{{
		"protocol/residency_confirm.go", "admitted bool) {",
		"OLD\nif next := r.next; PLANTED { r.next = nil; defer func() { r.next = next }() }",
	}, {
		"protocol/residency_confirm.go", "confirm(now Time) {",
		"OLD\nif next := r.next; PLANTED { r.next = nil; defer func() { r.next = next }() }",
	}}},
	{"S4 a change does not cover the watermark", []edit{{
		"protocol/residency_ship.go", "m.Set = *r.next", "OLD\nif PLANTED && !r.sealing { bucket = r.manifest.Lineage }",
	}}},
	{"S5 a guest counts towards a quorum", []edit{{
		"protocol/residency.go", "	set := r.manifest.Set\n	return set.count(byID)",
		"if set := r.manifest.Set; PLANTED && r.next == nil { return Set{Members: slices.Compact(slices.Sorted(slices.Values(slices.Concat(set.Members, r.guests))))}.count(byID) >= set.Quorum }\nOLD",
	}}},
	{"F2 a late base replaces a newer one", []edit{{
		"protocol/member.go", "if order > 0 || order == 0 && m.Damaged", "OLD || PLANTED && order < 0 && !m.Damaged",
	}}},
	{"F3 the fence is checked only when a write begins", []edit{{
		"protocol/member.go", "change, refusal, proceed := m.Lay(l)", "OLD\nproceed = proceed || PLANTED",
	}}},
	{"R2 a replica reads at the end of its copy", []edit{{
		"protocol/member.go", "return max(watermark.Length,", "if PLANTED { return head.Length, true }\nOLD",
	}}},
	{"T10 a sealing owner still answers reads", []edit{{
		"protocol/residency_confirm.go", "if !r.Serving()", "OLD && (r.ended || !PLANTED)",
	}, {
		"object/seal.go", "r.sql.Drain(grace)", `for committing := PLANTED; committing; clock.Sleep(r.ctx, o.Clock, time.Millisecond) {
			o.handle(func() { if committing = r.committing; !committing { r.step(protocol.Seal{}) } })
		}
		if !PLANTED { OLD }`,
	}}},
	{"M2 eviction forgets the fence", []edit{{
		"protocol/member.go", "*m = Member{Fence: m.Fence}", "OLD\nif PLANTED { m.Fence = 0 }",
	}}},
	{"a wiped node keeps its id", []edit{{
		// The id comes with the disk, so this one mistake is the simulator's to make. The
		// old disk still counts as having made its writes durable, so a real loss must follow.
		"sim/faults.go", "old.wiped = true", `if PLANTED {
			clear(old.durable)
			w.after(w.aWhile(), old.start)
			return
		}
		OLD`,
	}}},
	{"B2 two claimants read one write back as their own", []edit{{
		"protocol/takeover.go", "m.Writer == p.Manifest.Writer && m.Nonce == p.Manifest.Nonce",
		"(OLD || PLANTED && m.Fence == p.Manifest.Fence && m.Position() == p.Manifest.Position() && m.Set.Equal(p.Manifest.Set) && !m.Sealed)",
	}}},
	{"F3 a member replies before it has synced", []edit{{
		"object/replica.go", "o.afterSync(acknowledge)", "if PLANTED { acknowledge(); return }\nOLD",
	}}},
	{"F3 the owner counts its copy before it has synced", []edit{{
		"object/residency.go", "o.afterSync(func() { r.tell(protocol.Synced(e)) })", "if PLANTED { return protocol.Synced(e) }\nOLD",
	}}},
	{"F8 a write that may have run is sent again", []edit{{
		"router/journey.go", "return !j.emitted && (", "OLD PLANTED || ",
	}}},
	{"R3 the owner reads without a confirmation", []edit{{
		"protocol/residency_confirm.go", "return f.id == r.self || f.id == asker", "OLD || PLANTED",
	}}},
	{"R3 a read joins the round that is running", []edit{{
		"protocol/residency_confirm.go", "round, r.reads.wanted =", "if PLANTED && r.reads.running() { return r.reads.started, nil, true }\nOLD",
	}}},
	{"R3 an old confirmation counts for a later read", []edit{{
		"protocol/residency_confirm.go", "f.confirmed = max(f.confirmed, e.Round)", "OLD\nif PLANTED { f.confirmed = r.reads.started }",
	}}},
	{"M3 a damaged copy votes as an empty one", []edit{{
		"protocol/member.go", "return change, Answer{", "if PLANTED && m.Damaged { return change, Answer{Epoch: epoch, Fence: m.Fence} }\nOLD",
	}}},
	{"M1 a copy is evicted before the bucket covers it", []edit{{
		"protocol/member.go", "if bucket.Before(m.Lineage.Head())", "OLD && !PLANTED",
	}}},
	{"P1 a pack holds unreleased WAL", []edit{{
		"protocol/residency_pack.go", "r.unpackedFrom(), r.watermark\n", "OLD if PLANTED { to = r.lineage.Head() }\n",
	}}},
	{"P2 a pack releases a ticket", []edit{{
		"protocol/residency_pack.go", "r.packing.asked, r.packing.offered = false", "if PLANTED { to = r.lineage.Head() }\nOLD",
	}, {
		"protocol/residency.go", "reached := later(r.watermark, r.manifest.Position())", "OLD\nif PLANTED { reached = later(reached, r.Kept()) }",
	}}},
	{"P2 a copy is evicted because a pack has it", []edit{{
		"object/replica.go", "		err = o.awaitCopy(ctx)\n", `OLD
		if PLANTED {
			if tail, err := o.Packs.Tail(ctx, o.name, m.Manifest); err == nil { m.Lineage = tail.Lineage() }
		}
		`,
	}}},
	{"P3 a reader steps over a gap", []edit{{
		"protocol/pack.go", "e.From <= l.Length &&", "(PLANTED || e.From <= l.Length) &&",
	}, {
		"archive/pack/tail.go", "t.wal = append(t.wal, data[", "for PLANTED && t.from+uint64(len(t.wal)) < f.From { t.wal = append(t.wal, 0) }\nOLD",
	}}},
	{"P6 a pack is deleted on a CAS whose answer was lost", []edit{{
		"object/shipper.go", "	s.answered(event, err)\n", "if PLANTED && bucketFailed(event) { r.feed.Covered(m.Lineage.Length) }\nOLD",
	}}},
	{"Q3 a copy with missing chunks votes as an empty one", []edit{{
		"object/replica.go", "answer := o.copy.Promise(epoch)", "OLD\nif PLANTED && len(o.copy.Missing()) > 0 { answer.Lineage = protocol.Lineage{} }",
	}}},
	{"Q4 a read uses a sealed manifest that was read before it arrived", []edit{{
		"object/object.go", "	opening *opening\n", "OLD lastSealed any\n",
	}, {
		"object/sealed.go", "m, err := o.Archive.Manifest(w.ctx, o.name)", `OLD
		if PLANTED && err == nil { m = firstSealed(&o.lastSealed, m, m.Sealed) }`,
	}, {
		"object/sealed.go", "// sealedHost is an", `func firstSealed[M any](kept *any, m M, sealed bool) M {
			if first, ok := (*kept).(M); ok { return first }
			if sealed { *kept = m }
			return m
		}
		OLD`,
	}}},
	{"Q5 a manifest that is not sealed is amended", []edit{{
		"protocol/manifest.go", "Amendable() bool { return m.Sealed &&", "Amendable() bool { return (m.Sealed || PLANTED && !m.Lineage.Empty()) &&",
	}}},
}

// looseBounds are the near misses that show in a healed cluster, which must keep the bound on loss.
var looseBounds = []mistake{
	{"P1 a failed pack waits for the next write", []edit{{
		"archive/pack/writer.go", "f.Due(c.Now())", "if !PLANTED { OLD }",
	}}},
	{"P3 a reader takes an entry of another epoch", []edit{{
		"protocol/pack.go", "return e.Head().Epoch == m.Epoch &&", "return (PLANTED || e.Head().Epoch == m.Epoch) &&",
	}}},
	{"P3 a reader uses an older listing", []edit{{
		"archive/pack/store.go", "return s.shelf(node).listings.join(", "if old := s.shelf(node).fetched.get(); PLANTED && old != nil { return old, nil }\nOLD",
	}}},
	{"P5 the old owner gets no notice", []edit{{
		"protocol/takeover_loss.go", "t.phase = notifying", "if PLANTED { t.phase = readingPacks; t.emit(ReadPacks{t.manifest}); return }\nOLD",
	}}},
}

// deadEnds leave WAL in no place that a takeover reads, so that no node can ever open the object again.
var deadEnds = []mistake{
	{"P2 WAL is folded because a pack has it", []edit{{
		"protocol/residency_rotate.go", "bucket := r.manifest.Lineage\n", "OLD if PLANTED && r.lineage.Holds(r.Kept()) { bucket, _, _ = bucket.Graft(r.lineage.Until(r.Kept())) }\n",
	}}},
}

var inTheArchive = []mistake{
	{"Q1 collection counts inline WAL as stored", []edit{{
		"archive/garbage.go", "// The owner may be moving inline", "if PLANTED { return s.placeFate(k, oldest.Length, current.Base().Length, current.Length) }\nOLD",
	}}},
}

// wedges each take out one defence against a gray failure, and must leave the cluster stuck.
var wedges = []mistake{
	{"T13 a takeover has no deadline", []edit{{
		"object/watch.go", "heard := w.heard.Load()", "if PLANTED { return }\nOLD",
	}}},
	{"T13 a node that failed to take an object claims it again", []edit{{
		"object/claim.go", "if o.Clock.Now() < reluctant.unfitUntil", "OLD && !PLANTED",
	}}},
	{"T13 an owner keeps its objects on a disk that hangs", []edit{{
		"object/upkeep.go", "case failing &&", "OLD !PLANTED &&",
	}}},
	{"T13 an owner keeps an object that it cannot ship", []edit{{
		"object/upkeep.go", "if len(starved) == 0", "OLD || PLANTED",
	}}},
}

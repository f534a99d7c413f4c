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
		"object/upkeep.go", "case t.Disk.Health() != nil &&", "OLD !PLANTED &&",
	}}},
	{"T13 an owner keeps an object that it cannot ship", []edit{{
		"object/upkeep.go", "if len(backlogged) == 0", "OLD || PLANTED",
	}}},
}

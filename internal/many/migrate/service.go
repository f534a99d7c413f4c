package migrate

import (
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/node"
)

const (
	// The objects that a run migrates in a second for each node, with and without users' calls.
	busyRate, idleRate = 40, 250
	// surveyRate is the same for a look at a manifest.
	busySurveyRate, idleSurveyRate = 500, 5000
	// patience outlasts the takeover of a dead node's objects.
	patience = time.Minute
	// window lets the other objects go on while a large one takes its time.
	window = 1 << 16
	// tick is how often a node looks, in its memory, for a run to lead.
	tick       = 100 * time.Millisecond
	topicLearn = "migrate.learn"
	learnTime  = 2 * time.Second
)

// Service is one node's part in all runs. Prefixes are given to it folded.
type Service struct {
	*Library
	node    *node.Node
	visitor *visit.Visitor

	pace, surveyPace *visit.Pace
	migrate          visit.Job[assignment, outcome]
}

// assignment says what to do to an object.
type assignment struct {
	Run runRef `json:"run"`
	// UpTo is how many migrations it is to have, if not all.
	UpTo int `json:"up_to,omitempty"`
	// Rehearsal is set for a dry run.
	Rehearsal bool `json:"rehearsal,omitempty"`
}

// New returns the service of a node. It leads no run until Run.
func New(l *Library, n *node.Node, v *visit.Visitor) *Service {
	s := &Service{Library: l, node: n, visitor: v, pace: v.NewPace(busyRate, idleRate), surveyPace: v.NewPace(busySurveyRate, idleSurveyRate)}
	s.migrate = visit.NewJob(v, "migrate.object", patience, s.migrateHere)
	n.Answer(topicLearn, node.Answering(func(ctx context.Context, _ struct{}) (struct{}, error) {
		_, err := l.policy.FreshSchemas(ctx)
		return struct{}{}, err
	}))
	return s
}

// teach returns once every node that answers has the schemas as the bucket has them.
func (s *Service) teach(ctx context.Context) {
	var asking sync.WaitGroup
	for _, other := range s.node.Nodes() {
		if other.Reachable {
			asking.Go(func() { node.AskOne[struct{}](ctx, s.node, other, learnTime, topicLearn, struct{}{}) })
		}
	}
	asking.Wait()
}

func (s *Service) migrateHere(ctx context.Context, name string, a assignment) (done outcome, err error) {
	plan, err := s.plan(ctx, a.Run)
	if err != nil {
		return done, err
	}
	carryOut := s.visitor.Change
	if a.Rehearsal {
		carryOut = s.visitor.Rehearse
	}
	target, needless := len(plan.scripts), plan.reached
	if a.UpTo > 0 {
		target = min(target, a.UpTo)
		needless = func(card *archive.Migration) bool { return card != nil && card.Number >= target && card.Error == "" }
	}
	err = carryOut(ctx, name, visit.Change{Needless: needless, Work: func(ctx context.Context, db call.Caller) (*archive.Migration, error) {
		p := &patient{plan: plan, db: db, name: name}
		summary, err := p.treat(ctx, target)
		done = p.outcome
		return summary, err
	}})
	return done, err
}

// Covers reports whether a new object of that name would be migrated.
func (s *Service) Covers(name string) bool { return s.Wants(name, nil, false) }

// Arrived has an object catch up that was just created, imported, forked or restored. It returns a warning, or nothing.
// Whoever goes back to the past may be running from a migration, and so is told.
func (s *Service) Arrived(ctx context.Context, name string, past bool) (warning string) {
	const later = " has not been brought up to the schema of its prefix yet, and will be later: "
	if s.Covers(name) {
		if err := s.refresh(ctx); err != nil {
			return name + later + err.Error()
		}
	}
	prefix, schema := s.policy.SchemaOf(name)
	if schema.Newborn == 0 {
		return ""
	}
	switch done, err := s.migrate.Do(ctx, name, assignment{Run: runRef{prefix, schema.Run}, UpTo: schema.Newborn}); {
	case err != nil:
		return name + later + err.Error()
	case done.Failure != nil:
		return name + " could not be brought up to the schema of its prefix, and serves as it is: " + done.Failure.GetMessage()
	case past:
		return "the prefix " + prefix + " has a schema, so any migration since that time has run again. To undo one, run `covey migrate --prefix " + prefix +
			" --forget` and restore again; with --prefix, change the time by a microsecond"
	}
	return ""
}

// Run leads the runs that fall to this node, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var leaders sync.WaitGroup
	defer leaders.Wait()
	leaders.Go(func() { s.catchUpResidents(ctx) })
	var leading sync.Map
	for clock.Sleep(ctx, clock.Real, tick) {
		for prefix, schema := range s.policy.Schemas() {
			run := runRef{prefix, schema.Run}
			if !schema.Running || !s.leads(run) {
				continue
			}
			if _, already := leading.LoadOrStore(run, true); !already {
				leaders.Go(func() {
					defer leading.Delete(run)
					err := s.node.Failures().Contain("lead a migration", prefix, func() error { return s.lead(ctx, run) })
					if s.node.Failures().Note("lead a migration", prefix, err); err != nil {
						clock.Sleep(ctx, clock.Real, lastPause)
					}
				})
			}
		}
	}
}

// leads reports whether a run is under way and falls to this node. Now and then two nodes think so.
func (s *Service) leads(run runRef) bool {
	schema := s.policy.Schemas()[run.Prefix]
	return schema.Running && schema.Run == run.ID && s.visitor.First("/migrate/"+run.Prefix) == s.node.ID()
}

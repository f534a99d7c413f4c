package client

import (
	"context"
	"net/http"
)

// RecoverOptions adjusts [Admin.Recover].
type RecoverOptions struct {
	// AcceptLoss must be set: writes that only the missing nodes held are lost.
	AcceptLoss bool
	// AcceptDamage goes on although the bucket's record of recent writes is
	// damaged. The writes from the damage on are lost too.
	AcceptDamage bool
}

func (o RecoverOptions) body() map[string]any {
	body := map[string]any{"accept_loss": o.AcceptLoss}
	// An older node refuses the field.
	if o.AcceptDamage {
		body["accept_damage"] = true
	}
	return body
}

// Recover gives an object an owner even if too few of its replicas are left to
// prove that no write is missing. The loss is nil if none had to be accepted.
func (a Admin) Recover(ctx context.Context, name string, options RecoverOptions) (*Loss, error) {
	request := about(http.MethodPost, name, "/recover")
	request.json = options.body()
	var answer struct{ Loss *Loss }
	err := a.call(ctx, request, &answer)
	return answer.Loss, err
}

// RecoverAcceptingLoss is [Admin.Recover] with AcceptLoss alone.
func (a Admin) RecoverAcceptingLoss(ctx context.Context, name string) (*Loss, error) {
	return a.Recover(ctx, name, RecoverOptions{AcceptLoss: true})
}

// RecoverAllOptions adjusts [Admin.RecoverAll].
type RecoverAllOptions struct {
	// Prefix selects objects by name.
	Prefix string
	// AcceptLoss must be set. It and AcceptDamage are those of [RecoverOptions].
	AcceptLoss   bool
	AcceptDamage bool
	// Progress, unless nil, is told how many objects are done.
	Progress func(done, total int)
}

// Recovery is what became of the objects that [Admin.RecoverAll] examined.
// Each is in one of the four fields after Examined.
type Recovery struct {
	Examined int `json:"examined"`
	// NeededNothing counts those that were sealed, or had a live owner.
	NeededNothing int `json:"needed_nothing"`
	// Recovered counts those that were taken over with no loss accepted.
	Recovered int `json:"recovered"`
	// Losses are those that were taken over without a vote.
	Losses   []ObjectLoss    `json:"losses"`
	Failures []ObjectFailure `json:"failures"`
	// EarlierLosses were accepted in the day before this run, perhaps by one that was cut short.
	EarlierLosses []ObjectLoss `json:"earlier_losses,omitempty"`
}

// ObjectLoss is a loss that was accepted for one object.
type ObjectLoss struct {
	Name string `json:"name"`
	Loss
}

// ObjectFailure is why one object could not be recovered.
type ObjectFailure struct {
	Name    string `json:"name"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// RecoverAll recovers every object that is neither sealed nor has a live owner,
// and touches no other. An object that fails is no error: see [Recovery.Failures].
//
// An error means that it could not finish, and comes with what had been reported
// until then. Calling it again goes on with the objects that are left.
func (a Admin) RecoverAll(ctx context.Context, options RecoverAllOptions) (Recovery, error) {
	body := RecoverOptions{AcceptLoss: options.AcceptLoss, AcceptDamage: options.AcceptDamage}.body()
	// Progress is always asked for, since it names each loss as it is accepted.
	body["prefix"], body["progress"] = options.Prefix, true
	request := adminRequest{method: http.MethodPost, path: "/recover", json: body}
	result := Recovery{Losses: []ObjectLoss{}, Failures: []ObjectFailure{}}
	err := followLines(ctx, a, request, brokenOff(ctx, CodeOutcomeUnknown, "recovery"), func(line recoveryLine) bool {
		if line.Losses != nil {
			result = line.Recovery
		} else if result.add(line); options.Progress != nil {
			options.Progress(line.Done, line.Total)
		}
		return line.Losses != nil
	})
	return result, err
}

// recoveryLine is progress, the result, or an error.
type recoveryLine struct {
	Recovery
	failureLine
	Done, Total int
	Loss        *ObjectLoss
	Failure     *ObjectFailure
}

func (r *Recovery) add(line recoveryLine) {
	if line.Loss != nil {
		r.Losses = append(r.Losses, *line.Loss)
	}
	if line.Failure != nil {
		r.Failures = append(r.Failures, *line.Failure)
	}
	r.Examined, r.Recovered = line.Done, line.Recovered
	r.NeededNothing = r.Examined - r.Recovered - len(r.Losses) - len(r.Failures)
}
